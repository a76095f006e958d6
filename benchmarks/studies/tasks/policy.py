"""The scripted model: a one-step solution to each task that code can solve. It gives up on those that need judgement.

It shows that the tasks can be solved and that the checks accept right work, through every harness.
"""

from __future__ import annotations

from jaz_adapters.llm import Message

_ORDER = "order = get_order({})\n"
_RECALL = 'answer = [str(turn) for turn in prev_history if "{}" in str(turn)][0]'
_SOLUTIONS = {
    "price of a lamp": 'answer = get_price("lamp")',
    "'clock' are in stock": 'answer = get_stock("clock")',
    "cost together": 'answer = 3 * get_price("chair") + 2 * get_price("shelf")',
    "status of order": 'answer = get_order(104)["status"]',
    "costs more": 'answer = "rug" if get_price("rug") > get_price("chair") else "chair"',
    "Send Imani": 'answer = send_message("Imani", "Your parcel is ready.")',
    "whole stock": 'answer = get_stock("shelf") * get_price("shelf")',
    "Who is the customer": 'answer = get_order(103)["customer"]',
    "cost in all": _ORDER.format(102) + 'answer = order["quantity"] * get_price(order["item"])',
    "late day": 'answer = read_note("hours").split()[-1]',
    "our timber": 'answer = read_note(read_note("supplier").split()[-1].strip("."))',
    "names an item": 'answer = get_price(read_note("offer").split()[-1].strip("."))',
    "says sorry": _ORDER.format(104) + 'answer = send_message(order["customer"], "Sorry.")',
    "the quantities": 'answer = sum([get_order(number)["quantity"] for number in range(101, 105)])',
    "item in order": _ORDER.format(101) + 'answer = get_stock(order["item"])',
    "be returned": 'answer = read_note("returns")',
    "start with ERROR": 'answer = log.count("ERROR")',
    "Which disk": 'answer = log.split("FATAL disk ")[1].split()[0]',
    "largest ms": 'import re\nanswer = max(map(int, re.findall(r"ms=(\\d+)", log)))',
    "total amount": 'answer = sum([sale["amount"] for sale in sales if sale["city"] == "Oslo"])',
    "most entries": 'cities = [sale["city"] for sale in sales]\nanswer = max(set(cities), key=cities.count)',
    "with id": 'answer = [sale["amount"] for sale in sales if sale["id"] == 3172][0]',
    "above 75000": "answer = len([reading for reading in readings if reading > 75000])",
    "different values": "answer = len(set(readings))",
    "alphabetical": "answer = sorted(set(names))",
    "its length": "answer = {name: len(name) for name in names}",
    "the mean": "answer = sum(scores.values()) / len(scores)",
    "Which team": "answer = max(scores, key=scores.get)",
    "a prime": "answer = all([7919 % divisor for divisor in range(2, 89)])",
    "numbers in": "answer = [int(word) for word in line.split() if word.isdigit()]",
    "days are there": "from datetime import date\nanswer = (date.fromisoformat(end) - date.fromisoformat(start)).days",
    "smallest and": "answer = (min(values), max(values))",
    **{
        word: _RECALL.format(word)
        for word in ("gate code", "parrot", "conference", "allergic", "spare key", "flight", "invoice", "plumber")
    },
}


def reply(messages: list[Message]) -> str:
    opening = messages[1]["content"]
    code = next((code for words, code in _SOLUTIONS.items() if words in opening), 'answer = "I cannot tell."')
    if "<code>" in messages[0]["content"]:
        return f"<code>\n{code}\nfinal_answer(answer)\n</code>"
    return f"{code}\nreturn answer"
