"""History as a list, and its search."""

import copy
import pickle
import random
import re

import pytest

from jaz_adapters import History, HistoryEntry


def steps(*outputs):
    return History(HistoryEntry(f"step()  # {number}", output) for number, output in enumerate(outputs))


def test_it_works_like_a_list():
    history = steps("a", "b", "c")
    entries = list(history)
    assert history == entries
    assert (history[-1], history[::-2], list(reversed(history))) == (entries[-1], entries[::-2], entries[::-1])
    assert entries[1] in history
    assert not History()
    assert copy.deepcopy(history) == history
    for joined in (history + entries, entries + history, history + history):
        assert isinstance(joined, History)
        assert joined == entries * 2
    assert ["summary"] + history == ["summary", *entries]  # noqa: RUF005
    with pytest.raises(IndexError):
        history[3]


@pytest.mark.parametrize("seed", range(20))
def test_histories_that_share_storage_never_see_each_others_steps(seed):
    rng = random.Random(seed)
    pairs = [(History(), [])]
    for number in range(60):
        (history, model), (other, other_model) = rng.choice(pairs), rng.choice(pairs)
        if rng.random() < 0.5:
            history.append(entry := HistoryEntry(str(number)))
            model.append(entry)
        else:
            pairs.append(rng.choice([(history + other, model + other_model), (history.copy(), model.copy())]))
        assert all(list(history) == model for history, model in pairs)


def test_it_pickles_whatever_its_errors_are():
    class Local(Exception):
        pass

    history = History(HistoryEntry("code", "output", error) for error in (KeyError("k"), Local("odd")))
    errors = [entry.repl_exception for entry in pickle.loads(pickle.dumps(history))]
    assert repr(errors) == "[KeyError('k'), Exception('Local: odd')]"


def test_its_repr_is_one_line_and_printing_shows_the_steps():
    history = steps("first", "x" * 10_000)
    assert repr(history) == "<History of 2 steps>"
    assert "step()  # 0" in str(history)
    assert "first" in str(history)


def test_search_ignores_case_and_gives_numbered_passages():
    found = steps("nothing", "z" * 999 + " The Vault (B2) opens at nine. " + "z" * 999).search("vault (b2)")
    assert found.startswith("[#1 output] ... z")
    assert "The Vault (B2) opens at nine." in found
    assert len(found) < 400


@pytest.mark.parametrize("pattern", [re.compile(r"code \d+"), r"code \d+"])
def test_search_takes_a_pattern(pattern):
    assert "CODE 4711" in steps("no code here", "CODE 4711").search(pattern)


def test_search_keeps_the_first_and_the_latest_hits_and_counts_the_rest():
    found = steps(*(f"room is {number}." for number in range(100))).search("room is")
    assert all(part in found for part in ("room is 0.", "room is 99.", "90 more hits left out"))


def test_search_skips_the_echoes_of_earlier_searches_but_not_what_came_with_them():
    history = steps("the key is under the mat")
    history.append(HistoryEntry('print(prev_history.search("key"))', f"{history.search('key')}\nthe key has moved\n"))
    assert re.findall(r"^\[#\d+ \w+\]", history.search("key"), re.MULTILINE) == ["[#0 output]", "[#1 output]"]
    assert history.search("mat").hits == 1


def test_a_search_that_finds_nothing_is_false_and_says_so():
    found = steps("a").search("(unbalanced [")
    assert not found
    assert "no hits" in found


def test_a_whole_question_falls_back_on_its_rarest_word_and_says_so():
    found = steps("key facts", "key points", "The spare key is in the shed.").search("Where is the spare key?")
    assert not found
    assert found.splitlines() == [
        "[search: no hits for the whole text. These are for 'spare'.]",
        "[#2 output] The spare key is in the shed.",
    ]


@pytest.mark.parametrize("query", ["Allergy", "allergies", "Which allergy was it?"])
def test_a_word_that_is_nowhere_is_tried_without_its_ending(query):
    found = steps("all is well", "I am allergic to nuts.").search(query)
    assert not found
    assert found.splitlines() == [
        "[search: no hits for the whole text. These are for 'allerg'.]",
        "[#1 output] I am allergic to nuts.",
    ]


@pytest.mark.parametrize("query", ["Mara Ashwicks", "Emily", "AB12cdefs", "alls"])
def test_a_name_a_code_and_a_short_word_are_not_cut_to_find_something_else(query):
    assert "[#" not in steps("Emilio and Mara Ashwick have AB12cdef, and all is well").search(query)


def test_a_word_that_is_there_is_not_cut_to_its_stem():
    history = steps(*["booked a room"] * 15, "booking ZX81", *["booked a room"] * 15)
    assert history.search("what was the booking").splitlines()[1:] == ["[#15 output] booking ZX81"]


def test_text_that_only_looks_like_a_pattern_or_an_echo_means_itself():
    history = steps("cost 345 dollars, due next week", "[#12 open] Fix the login bug")
    assert not any(history.search(text) for text in ("3.5", "C++", "[urgent]"))
    assert history.search("login").hits == history.search("euros|dollars").hits == 1
