"""Upgrade a CodeAgent in the middle of a chat, save the chat, and carry it on in a new agent.

Set JAZ_MODEL to a LiteLLM id to use a real model. Without it the model is scripted.
"""

import os
import tempfile
from pathlib import Path

from smolagents import ChatMessage, CodeAgent, LiteLLMModel, LogLevel, Model

from smolagents_ext import JazAgent, retrofit


class Scripted(Model):
    replies = iter(
        [
            "final_answer('Noted.')",
            "return 'So is that.'",
            "print(__history__.search('locker'))",
            "return '4821'",
        ]
    )

    def generate(self, messages, **options):
        return ChatMessage("assistant", f"<code>\n{next(self.replies)}\n</code>")


model = LiteLLMModel(os.environ["JAZ_MODEL"]) if os.environ.get("JAZ_MODEL") else Scripted()
agent = CodeAgent(tools=[], model=model, verbosity_level=LogLevel.OFF)
print(agent.run("Remember that my locker's code is 4821."))

retrofit(agent)
print(agent.run("Remember that my train leaves at six.", reset=False))

with tempfile.TemporaryDirectory() as folder:
    agent.save_history(Path(folder, "chat.json"))
    later = JazAgent(tools=[], model=model, verbosity_level=LogLevel.OFF)
    later.load_history(Path(folder, "chat.json"))
print(later.run("What opens my locker?", reset=False))
