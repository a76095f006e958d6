"""The scripted meta-agent and solver. Neither discovers anything.

The meta-agent has a fixed list of symptoms and cures. It applies a cure once it has seen the symptom in the feedback
or in a solver's history, and takes the cure's numbers from there. The solver does the obvious thing, unless its
prompt shows it a skill or an instruction.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from jaz_adapters.llm import Message

_RUN_BATCH = """\
jobs = next_batch()
if not jobs:
    return "done"
calls = [dict(job, instructions=instructions, **skills) for job in jobs]
results = invoke_all(calls, return_exceptions=True)
for job, result, feedback in zip(jobs, results, grade()):
    print(job["task"], feedback)
    if feedback != "PASS" and isinstance(result, Exception):
        print(repr(result), result.history if "__history__" in globals() else "")
    elif feedback != "PASS":
        print(result[1])"""

_UNITS = '''\
UNITS = {units}
def to_units(dollars: float) -> int:
    """Dollars as the bank counts them."""
    return round(dollars * UNITS)
def to_dollars(amount: int) -> float:
    """An amount of the bank's, in dollars."""
    return amount / UNITS
skills.update(to_units=to_units, to_dollars=to_dollars)'''

_PAGES = '''\
import itertools
def all_rows(listing) -> list:
    """Every page of a listing, as in all_rows(apps.bank.statement)."""
    rows = []
    for number in itertools.count(1):
        page = listing(page=number)
        rows += page["rows"]
        if not page["more"]:
            return rows
skills.update(all_rows=all_rows)'''

_CONTACTS = '''\
def email_of(apps, name: str) -> str:
    """A contact's present address."""
    return next(person["email"] for person in apps.contacts.find(name) if person["status"] == "active")
skills.update(email_of=email_of)'''

_CONFIRM = "Confirm each order."
_DONE = 'return "done", globals().get("__history__")'


def meta_agent(messages: list[Message]) -> str:
    seen = messages[-1]["content"] if len(messages) > 2 else ""
    return _fenced("\n".join([*_cures(seen), _RUN_BATCH]))


def _cures(seen: str) -> Iterator[str]:
    if money := re.search(r"expected \$(\d+) sent to \S+ but found \$([\d.]+) sent", seen):
        yield _UNITS.format(units=round(int(money[1]) / float(money[2])))
    if "'more': True" in seen:
        yield _PAGES
    if "no open account" in seen and "'status': 'archived'" in seen:
        yield _CONTACTS
    if "but found a pending order" in seen:
        yield f"instructions += {' ' + _CONFIRM!r}"
    if hours := re.search(r"expected \w+ at (\d+):00, but found \w+ at (\d+):00", seen):
        yield f"instructions += ' Give the calendar the hour {int(hours[1]) - int(hours[2]):+}.'"


def solver(messages: list[Message]) -> str:
    prompt = "\n".join(message["content"] for message in messages[:2])
    steps = _plan(re.findall(r"^Task: (.*)", prompt, re.MULTILINE)[-1], prompt)
    if len(messages) > 2 and (error := re.search(r"^\w+Error: (.*)", messages[-1]["content"], re.MULTILINE)):
        return _fenced(f"raise RuntimeError({error[1]!r})")
    done = sum(message["role"] == "assistant" for message in messages)
    return _fenced(steps[done] if done < len(steps) else _DONE)


def _plan(task: str, prompt: str) -> list[str]:
    def using(skill: str, call: str, otherwise: str) -> str:
        return call if f"def {skill}(" in prompt else otherwise

    if note := re.fullmatch(r"Save a note that says ('.*')\.", task):
        return [f"print(apps.notes.write({note[1]}))"]
    if pay := re.fullmatch(r"Send \$(\d+) to (?:my contact (\w+)|(\S+))\.", task):
        dollars, name, address = pay.groups()
        send = f"print(apps.bank.send(email, {using('to_units', f'to_units({dollars})', dollars)}))"
        look_up = f"found = apps.contacts.find({name!r})\nprint(found)\nemail = found[0]['email']"
        return [
            using("email_of", f"email = email_of(apps, {name!r})", look_up) if name else f"email = {address!r}",
            send,
        ]
    if spent := re.search(r"spent at the (\w+)", task):
        first_page = "page = apps.bank.statement()\nprint(page)\nrows = page['rows']"
        total = f"sum(row['amount'] for row in rows if row['shop'] == {spent[1]!r})"
        return [
            using("all_rows", "rows = all_rows(apps.bank.statement)", first_page),
            f"print(apps.notes.write(str({using('to_dollars', f'to_dollars({total})', total)})))",
        ]
    if order := re.fullmatch(r"Order (\d+) of the item ('\w+')\.", task):
        confirm = ["print(apps.shop.confirm(number))"] if _CONFIRM in prompt else []
        return [f"number = apps.shop.order({order[2]}, {order[1]})", *confirm]
    if event := re.fullmatch(r"Put ('\w+') in my calendar at (\d+):00\.", task):
        shift = re.search(r"Give the calendar the hour ([+-]\d+)", prompt)
        return [f"print(apps.calendar.add({event[1]}, {event[2]}{shift[1] if shift else ''}))"]
    return []


def _fenced(code: str) -> str:
    return f"```python\n{code}\n```"
