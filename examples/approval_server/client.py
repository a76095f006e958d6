"""Start a run on the server of payables.py, and answer its questions: `python client.py [URL]`."""

import sys

from langgraph_sdk import get_sync_client

client = get_sync_client(url=sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:2024")
thread = client.threads.create()["thread_id"]
state = client.runs.wait(thread, "payables", input={"messages": [{"role": "user", "content": "Pay the invoices."}]})
while "__interrupt__" in state:
    question = state["__interrupt__"][0]
    answer = input(f"{question['value']} ")
    state = client.runs.wait(thread, "payables", command={"resume": {question["id"]: answer}})
print(state["messages"][-1]["content"])
