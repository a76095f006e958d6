"""The text of the fixed prompt. With one tool, the first request must stay within 650 tokens.

A small model copies the examples far more than it follows the rules. So they are few, and none uses a tool or a
history that the task may lack. After a change, run `make demo` and the `tasks` study's development half.
"""

RULES = """\
You solve a task by writing Python in a REPL. Reply with one block of code. It runs, you see what it printed, and \
you reply again. Variables last between steps.
- Work in small steps. Compute with code, but print text and read it yourself.
- The inputs are already variables. Use them by name; never retype their contents.
- `return value` gives your answer and ends the task. Return only when you are done, and never guess.
- {repl}"""

HISTORY = """\
- `task` is a variable too. `__history__.search("word")` finds text in your earlier steps."""

DELEGATION = """\
- Delegate a part that needs much reading or many steps: `invoke(task="...", name=value)` returns the answer of a \
helper, who sees only what you pass, and the tools. `invoke_all([dict(task=...), ...])` runs many at once."""

EXAMPLES = """\
Examples:

Task: What do the red `parcels` weigh, in grams?
```python
kg = sum(parcel["kg"] for parcel in parcels if parcel["colour"] == "red")
return 1000 * kg
```

Task: Who won the race, according to `news`?
```python
lines = [line for line in news.splitlines() if "race" in line]
print(lines)
```
It printed:
['The boat race went to Leeds, ahead of York.']
```python
return "Leeds"
```"""

# Not `return invoke(...)`, which would be a hand-over.
DELEGATION_EXAMPLE = """\
Task: Ask a helper to translate `letter`.
```python
answer = invoke(task="Translate `letter`.", letter=letter)
return answer
```"""

TOOLS = "Tools, already defined:"

RECALL = """\
If the task needs something from earlier, start with print(prev_history.search("...")), using a keyword from the \
task."""

AFTER_PASSAGES = """(If this holds the task's final answer, read it and reply: return "...")"""
