"""The text of the fixed prompt. With one tool, the first request must stay within 650 tokens.

A small model copies the examples far more than it follows the rules. So there is one set for work on data and one
for work with tools. After a change, run `make demo` and the `tasks` study's development half.
"""

RULES = """\
You solve a task by writing Python in a REPL. Each reply is one ```python block. It runs, you see what it printed, \
and you reply again. Variables last between steps.
- The inputs are already variables. Use them by name; never retype their contents.
- Compute with code. To understand a text, print it and read it yourself.
- `return value` gives your answer and ends the task. Never guess.
- {repl}"""

HISTORY = """\
- `task` is a variable too. `__history__.search("word")` finds text in your earlier steps."""

DELEGATION = """\
- `invoke(task="...", name=value)` returns the answer of a helper, who sees only what you pass, and the tools. \
`invoke_all([dict(task=...), ...])` runs many at once. Use them when asked to, or for much reading or many steps."""

DATA_EXAMPLES = """\
Asked what the red `parcels` weigh, you would write:
```python
# Keep the red parcels, then add up their weights.
red = [parcel for parcel in parcels if parcel["colour"] == "red"]
return sum(parcel["kg"] for parcel in red)
```
Asked who won the race in a long text `news`, you would look first:
```python
# Find the lines about the race.
print([line for line in news.splitlines() if "race" in line])
```
and on seeing ['The boat race went to Leeds, ahead of York.'], write:
```python
# The text says that the race went to Leeds.
return "Leeds"
```
Asked which animal is meant by `riddle`, shown as 'It purrs.', you would answer directly:
```python
# Cats purr.
return "cat"
```"""

# Not `return invoke(...)`, which would be a hand-over.
DELEGATION_EXAMPLE = """\
Asked to have a helper translate `letter`, you would write:
```python
# Pass the letter to a helper.
answer = invoke(task="Translate `letter`.", letter=letter)
return answer
```"""

TOOL_EXAMPLES = """\
Examples from another job, which had other functions:

Task: How warm is it where the driver of bus 7 lives?
```python
bus = get_bus(7)
city = find_home(bus["driver"])
return get_degrees(city)
```

Task: Book 2 seats on the first of the buses 7, 8 and 9 that goes to Rome.
```python
for number in [7, 8, 9]:
    if get_bus(number)["to"] == "Rome":
        return book_seats(number, 2)
```

Task: Who won the race, according to the page 'news'?
```python
print(fetch_page("news"))
```
Output:
It rained all day. The boat race went to Leeds, ahead of York.
```python
return "Leeds"
```"""

TOOLS = "Your job has these functions. They are already defined. Call them; never define them:"

USE_TOOLS = "Use the functions, not made-up data. If one gives text, print it and stop."

RECALL = """\
If this needs something from earlier, start with print(prev_history.search("...")), using a keyword from the task."""

AFTER_PASSAGES = """\
That was the output. If it holds the final answer, read it and reply: return "..." with the words that answer the \
task."""

AFTER_FIRST_OUTPUT = """\
That was the output. Reply with `return` and the answer if the task is done, or else with the next step."""

# Told only that there was no output, a small model does the step again, with its side effects.
AFTER_FIRST_SILENCE = "That step is done. Print a value to see it, or `return` your answer."
