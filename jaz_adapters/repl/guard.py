"""What model code may not touch. This is a guardrail against mistakes, not a sandbox against attacks."""

from __future__ import annotations

import builtins
import inspect
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from ..exceptions import ForbiddenError
from ..tools import STEP_FILE_PREFIX, StandIn, original

RUNTIME_NAME = "__jaz__"
SOURCES_NAME = "__jaz_sources__"
"""The key, in a session's builtins, of each step's source by file name. A function takes it along to a child."""
STEP_FUNCTION = "<module>"

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
_HARMLESS = """
    name qualname doc module class version all annotations slots match_args members mro args origin wrapped
    init new post_init init_subclass set_name class_getitem call del repr str format bytes hash bool dir sizeof
    eq ne lt le gt ge len length_hint iter next reversed contains getitem setitem delitem missing setattr delattr
    enter exit aenter aexit aiter anext await copy deepcopy neg pos abs invert int float complex index round
    trunc floor ceil cause context suppress_context traceback notes dataclass_fields abstractmethods
""".split()
_HARMLESS_DUNDERS = frozenset(
    f"__{name}__" for name in _HARMLESS + [side + operator for side in ("", "r", "i") for operator in _OPERATORS]
)
FRAME_ATTRIBUTES = "(?:gi|cr|ag|tb)_frame|(?:gi|cr|ag|f)_code|f_(?:back|builtins|globals|locals|trace)"
_FRAME_ATTRIBUTE = re.compile(FRAME_ATTRIBUTES)
_FORMAT_FIELD = re.compile(rf"\{{\w*(?:\.\w+|\[\w+\])*\.(__globals__|__builtins__|{FRAME_ATTRIBUTES})\b")
_FORBIDDEN_NAMES = frozenset({"__builtins__", "__import__", "__build_class__", "__loader__", "__spec__", RUNTIME_NAME})

# One multiplication of this size takes about a second, and nothing can interrupt it.
MOST_INTEGER_BITS = 10_000_000


def is_forbidden_attribute(name: str) -> bool:
    if name.startswith("__") and name.endswith("__"):
        return name not in _HARMLESS_DUNDERS
    return bool(_FRAME_ATTRIBUTE.fullmatch(name))


def check_attribute(name: object) -> None:
    # `str.__str__` gives the plain text, whatever methods a subclass overrides.
    if isinstance(name, str) and is_forbidden_attribute(str.__str__(name)):
        raise ForbiddenError(f"Access to the attribute {name} is not allowed. Work with the values themselves.")


def check_name(name: str) -> None:
    if name in _FORBIDDEN_NAMES:
        raise ForbiddenError(f"Access to {name} is not allowed.")


def check_format_string(text: str) -> None:
    if field := _FORMAT_FIELD.search(text):
        check_attribute(field[1])


def check_integer_bits(bits: float) -> None:
    if bits > MOST_INTEGER_BITS:
        raise OverflowError(
            f"The result would have over {MOST_INTEGER_BITS:,} bits, which is too large to compute. "
            "Use floats, logarithms or pow(base, exponent, modulus)."
        )


def checked_exponent(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and abs(exponent) > 16:
        if isinstance(base, int):
            check_integer_bits((base.bit_length() - 1) * exponent)
        elif isinstance(denominator := getattr(base, "denominator", None), int):
            check_integer_bits((max(abs(base.numerator), denominator).bit_length() - 1) * abs(exponent))
    return exponent


def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        return pow(base, exp, mod)
    if type(base) is int and type(exp) is int and exp < 1_000 and -1_000_000 < base < 1_000_000:
        return base**exp
    return base ** checked_exponent(base, exp)


def guarded_vars(*value: Any) -> dict[str, Any]:
    if not value:
        return _locals_of_caller()
    held: dict[str, Any] = vars(*value)
    if isinstance(value[0], type | ModuleType):
        return {name: item for name, item in held.items() if not is_forbidden_attribute(name)}
    return held


def _locals_of_caller() -> dict[str, Any]:
    frame = sys._getframe(2)
    if not frame.f_code.co_filename.startswith(STEP_FILE_PREFIX):
        raise ForbiddenError("locals() can be called only from your own code.")
    if frame.f_code.co_name == STEP_FUNCTION:
        return frame.f_globals
    return {name: value for name, value in frame.f_locals.items() if name != RUNTIME_NAME}


def _locals() -> dict[str, Any]:
    return _locals_of_caller()


def _dir(*value: Any) -> list[str]:
    return dir(*map(original, value)) if value else sorted(_locals_of_caller())


def _checking_name(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(value: object, name: str, /, *rest: object) -> Any:
        check_attribute(name)
        return function(value, name, *rest)

    return checked


def _help(value: object) -> None:
    doc = value.__jaz_tool__.doc if isinstance(value, StandIn) else None
    print(doc or inspect.getdoc(original(value)) or "No documentation.")


def refusing(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise ForbiddenError(f"{name}() is not allowed. {advice}")

    return refuse


_REFUSED = {
    **dict.fromkeys(("eval", "exec", "compile"), "Write the code itself."),
    **dict.fromkeys(("exit", "quit"), "To finish, use `return value`."),
    **dict.fromkeys(("input", "breakpoint"), "Nobody is at the keyboard."),
    "open": "Use the variables and tools that you were given.",
}
REFUSED_BUILTINS = frozenset({*_REFUSED, "__import__", "globals", "locals", "vars", "getattr", "setattr"})
_INTERACTIVE = ("copyright", "credits", "license", "get_ipython")

BUILTINS: dict[str, Any] = {
    **{name: value for name, value in vars(builtins).items() if name[0] != "_" and name not in _INTERACTIVE},
    **{name: refusing(name, advice) for name, advice in _REFUSED.items()},
    **{function.__name__: _checking_name(function) for function in (getattr, setattr, delattr)},
    "__build_class__": builtins.__build_class__,
    "vars": guarded_vars,
    "locals": _locals,
    "dir": _dir,
    "help": _help,
    "pow": power,
    # A look-alike, so that the real one always means that a person pressed Ctrl-C.
    "KeyboardInterrupt": type("KeyboardInterrupt", (BaseException,), {"__module__": "builtins"}),
}
