import threading

import pytest

from jaz_adapters import ConfigOverride, invoke_all
from jaz_adapters.exceptions import BudgetPoolExhaustedError, TrajectoryError
from jaz_adapters.hooks import BudgetPool, IterationLimit
from jaz_adapters.hooks.trajectory import TrajectoryRecorder, TrajectoryReplay
from jaz_adapters.llm import LLMResponse, MockLLM

from ..scripted import Script
from .runs import TREE, TREE_RESULT, double, no_model, paid, replies, run, valid


def test_a_tree_is_valid_atif_with_nested_sub_agents(host, path):
    assert host(paid(TREE), TrajectoryRecorder(path), double=double) == TREE_RESULT
    root = valid(path)
    kinds = [step["extra"]["kind"] for step in root["steps"]]
    assert kinds == ["prompt", "opening", "reply", "reply", "hand_over", "reply", "reply"]
    assert root["steps"][4]["extra"]["context_management"] == {"type": "pruning", "boundary": "truncate"}
    first, children = replies(root)[0], root["subagent_trajectories"]
    assert first["tool_calls"][0]["arguments"] == {"code": TREE["root"][0]}
    (observed,) = first["observation"]["results"]
    assert observed["content"] == "[2, 4, 6]\n"
    assert observed["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]} for child in children]
    assert sorted(child["extra"]["end"]["text"] for child in children) == ["2", "4", "6"]
    assert replies(children[0])[0]["extra"]["tools"] == {"double": 1}
    assert [step["extra"]["outcome"] for step in replies(root)] == ["continued", "handed_over", "failed", "returned"]
    assert root["final_metrics"]["total_prompt_tokens"] == 700
    assert list(path.parent.iterdir()) == [path]


def test_a_step_names_the_model_that_replied(path):
    llm = MockLLM(["pass", LLMResponse("return 1", model="fallback")])
    llm.model = "first-choice"
    run(llm, TrajectoryRecorder(path))
    assert [step["model_name"] for step in replies(valid(path))] == ["first-choice", "fallback"]


@pytest.mark.parametrize("cost", [float("nan"), float("inf"), -1.0])
def test_a_cost_that_is_no_amount_is_left_out(path, cost):
    run(MockLLM([LLMResponse("pass", cost_usd=cost), LLMResponse("return 1", cost_usd=0.25)]), TrajectoryRecorder(path))
    root = valid(path)
    assert [step.get("metrics") for step in replies(root)] == [None, {"cost_usd": 0.25}]
    assert root["final_metrics"]["total_cost_usd"] == 0.25


def test_a_failed_run_is_finished_too(path):
    with pytest.raises(BudgetPoolExhaustedError):
        run(paid(TREE), TrajectoryRecorder(path), BudgetPool(calls_budget=2), double=double)
    root = valid(path)
    assert root["extra"]["end"]["text"].startswith("BudgetPoolExhaustedError")
    assert root["final_metrics"]["total_cost_usd"] == 0.5


def test_thousands_of_hand_overs_stay_flat_and_linear(tmp_path):
    code = "if n:\n    return invoke(task=task, n=n - 1, prev_history=prev_history + __history__)\n"
    code += "return len(prev_history)"
    sizes = []
    for count in (300, 1200):
        path, limit = tmp_path / f"{count}.json", IterationLimit(5000)
        assert run(MockLLM(lambda _: code), TrajectoryRecorder(path), limit, task="t" * 5000, n=count) == count
        assert "subagent_trajectories" not in valid(path)
        sizes.append(path.stat().st_size / count)
    assert sizes[1] < 1.05 * sizes[0] < 1500
    assert run(no_model(), TrajectoryReplay(path), limit, task="t" * 5000, n=count) == count


def test_huge_values_are_previewed(path):
    llm = Script(["print(text)", "return rows"])
    run(llm, TrajectoryRecorder(path), task="do " * 10**6, text="x" * 10**6, rows=list(range(10**6)))
    assert path.stat().st_size < 50_000
    assert "list of 1,000,000 items" in valid(path)["steps"][1]["message"]


def test_no_key_is_stored(path, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "from-the-environment")
    llm = Script(["print(api_key, tool())", "x = 'held-by-the-model'", "raise ValueError(tool())"])
    llm.api_key = "held-by-the-model"
    with pytest.raises(ValueError, match="environment"):
        run(llm, TrajectoryRecorder(path), api_key="given-as-an-input", tool=lambda: "from-the-environment")
    assert len(replies(valid(path))) == 3
    assert not any(key in path.read_text() for key in ("from-the-env", "held-by-the", "given-as-an"))


@pytest.mark.parametrize("redact", [True, False])
def test_a_redacted_reply_is_not_run_in_its_altered_form(path, redact):
    code = "password = 'made-up-by-the-test'\nreturn password"
    run(Script([code]), TrajectoryRecorder(path, redact=redact))
    result = run(Script(["return 'live'"]), TrajectoryReplay(path))
    assert result == ("live" if redact else "made-up-by-the-test")


def test_any_text_survives(path):
    script = ["print('é \\u2028 \\x1e \\ud800 😀')  # é \u2028 😀", "return 1"]
    run(Script(script), TrajectoryRecorder(path), task="\ud800 \x1e")
    assert "é \u2028 \x1e" in replies(valid(path))[0]["observation"]["results"][0]["content"]
    assert run(no_model(), TrajectoryReplay(path), task="\ud800 \x1e") == 1


def test_one_recorder_keeps_every_root_and_is_valid_after_each(path):
    recorder, llm = TrajectoryRecorder(path), paid({"root": "return n"})
    for n in range(6):
        run(llm, recorder, n=n)
        assert valid(path)["final_metrics"]["total_cost_usd"] == 0.25 * (n + 1)
    assert [root["extra"]["end"]["text"] for root in valid(path)["subagent_trajectories"]] == list("012345")
    with TrajectoryReplay(path):
        assert [run(no_model(), n=n) for n in (4, 0, 5)] == [4, 0, 5]
    assert list(path.parent.iterdir()) == [path]


def test_a_further_root_does_not_write_the_whole_file_again(path, only_the_journal):
    recorder, files = TrajectoryRecorder(path), []
    for n in range(5):
        run(Script(["return n"]), recorder, n=n)
        files.append(path.stat().st_ino)
    assert len(set(files[1:])) == 1


def test_parallel_roots_share_a_recorder(path):
    calls = [{"task": "root", "n": n} for n in range(40)]
    with (
        TrajectoryRecorder(path),
        ConfigOverride(llm=paid({"root": "return invoke('leaf', n=n)+0", "leaf": "return n"})),
    ):
        invoke_all(calls)
    assert [len(root["subagent_trajectories"]) for root in valid(path)["subagent_trajectories"]] == [1] * 40
    with TrajectoryReplay(path), ConfigOverride(llm=no_model()):
        assert invoke_all(calls[::-1]) == list(range(40))[::-1]


def test_an_earlier_file_is_moved_aside_and_stays_private(path):
    path.write_text("notes")
    path.chmod(0o600)
    for n in (1, 2):
        run(Script([f"return {n}"]), TrajectoryRecorder(path))
    assert path.with_name("run.1.json").read_text() == "notes"
    assert [valid(file)["extra"]["end"]["text"] for file in (path.with_name("run.2.json"), path)] == ["1", "2"]
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_two_recorders_on_one_path_lose_nothing(path):
    meet = threading.Barrier(2, timeout=30)
    threads = [
        threading.Thread(
            target=run, args=(Script([f"meet()\nreturn {n}"]), TrajectoryRecorder(path)), kwargs={"meet": meet.wait}
        )
        for n in (1, 2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    finished = [valid(file) for file in path.parent.glob("*.json")]
    assert {root["extra"]["end"]["text"] for root in finished if "end" in root["extra"]} == {"1", "2"}


def test_two_recorders_do_not_take_the_path_from_each_other_at_every_step(path):
    run(Script(["x = 1"] * 10 + ["return x"]), TrajectoryRecorder(path), TrajectoryRecorder(path))
    assert sorted(file.name for file in path.parent.iterdir()) == ["run.1.json", "run.2.json", "run.3.json", "run.json"]
    assert len(replies(valid(path))) == 11


def test_a_path_that_cannot_be_written_fails_before_any_model_call(tmp_path):
    with pytest.raises(TrajectoryError, match="not a regular file"):
        TrajectoryRecorder(tmp_path)
    (tmp_path / "file").touch()
    llm = Script(["return 1"])
    with pytest.raises(TrajectoryError, match="Cannot record to"):
        run(llm, TrajectoryRecorder(tmp_path / "file" / "run.json"))
    assert llm.requests == []
