"""The text of the fixed prompt. With one tool, the first request must stay within 650 tokens."""

RULES = """\
You solve a task by writing Python in a REPL. Reply with code only. It runs, you see what it printed, and you \
reply again. Variables last between steps.
- Work in small steps. Print to look at data before you rely on it.
- The inputs are already variables. Use them by name; never retype their contents.
- `return value` gives your answer and ends the task. Return only when you are done.
- {repl}"""

HISTORY = """\
- `task` is a variable too. `__history__` lists your steps; `__history__.search("word")` finds text in them."""

DELEGATION = """\
- Delegate a part that needs reading, judgement or many steps: `invoke(task="...", name=value)` returns a fresh \
helper's answer. It sees only what you pass, and the tools below. \
`invoke_all([dict(task=...), ...])` runs many at once."""

EXAMPLES = """\
Examples of replies:

Task: How many words does `essay` have?
return len(essay.split())

Task: Which line of `notes` mentions the dentist?
print([line for line in notes.splitlines() if "dentist" in line][:5])"""

DELEGATION_EXAMPLE = """\
Task: Have a helper translate `letter` into French.
french = invoke(task="Translate letter into French.", letter=letter)
return french"""

TOOLS = "Tools, which every step can call:"
