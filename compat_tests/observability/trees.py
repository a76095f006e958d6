"""One small scripted tree, which most of these tests run."""

from jaz_adapters import ConfigOverride, invoke
from jaz_adapters.llm import LLMResponse, MockLLM

from ..scripted import Script

OUTLINE = "jaz(invoke(LLM step(double invoke(LLM step)) LLM step))"


def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


def reply(code, cost=None):
    return LLMResponse(code, prompt_tokens=100, completion_tokens=10, cost_usd=cost)


def tree():
    return Script(
        {
            "root": [reply("x = double(20)\ny = invoke(task='child')\nprint('sum', x + y)"), reply("return x + y")],
            "child": [reply("return 2")],
        }
    )


def run(script, *hooks, **inputs):
    llm = MockLLM(script) if isinstance(script, list) or callable(script) else script
    return invoke(ConfigOverride(llm=llm), *hooks, **{"task": "root", **inputs})
