"""Which modules model code may import, and the views of them that it gets.

A view is one session's own window on a module. It hides the modules that the real one imported, and what is set
on it stays there.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from ..exceptions import ForbiddenError, ForbiddenImportError
from .guard import REFUSED_BUILTINS
from .substitutes import substitutes_for

DEFAULT_IMPORTS = (
    *"collections datetime itertools math queue random re stat statistics time unicodedata".split(),
    *"abc base64 bisect calendar cmath collections.abc contextlib copy csv dataclasses decimal difflib enum".split(),
    *"fractions functools hashlib heapq json json.decoder json.encoder numbers operator pprint string".split(),
    *"textwrap typing".split(),
)
_NAMED = ("collections", "datetime", "math", "re")
# With these, model code could change the configuration or lift its own limits.
_NEVER = frozenset({"jaz_adapters", "smolagents_ext", "langgraph_ext"})
_VISIBLE_DUNDERS = frozenset({"__all__", "__version__"})


class ImportPolicy:
    """`a.b` allows that module and the packages above it; `a.*` allows all below `a` too; `*` allows everything."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(dict.fromkeys(patterns))
        self.allows_all = "*" in self.patterns
        self._prefixes = tuple(pattern.removesuffix("*") for pattern in self.patterns if pattern.endswith("*"))
        paths = [pattern.split(".") for pattern in self.patterns]
        self._exact = {".".join(path[: length + 1]) for path in paths for length in range(len(path))}

    def allows(self, name: str) -> bool:
        return name.partition(".")[0] not in _NEVER and (name in self._exact or name.startswith(self._prefixes))

    def refusal(self, name: str) -> ForbiddenImportError:
        # Not all of them: the model is shown this again at each later step.
        named = ", ".join(sorted(known for known in self.patterns if known in _NAMED or known not in DEFAULT_IMPORTS))
        allowed = "" if self.allows_all else f" You can import: {named} and other pure standard modules."
        return ForbiddenImportError(f"Import of {name} is not allowed.{allowed} Do without it.")


class Importer:
    """A session's `__import__`."""

    __slots__ = ("__jaz_policy__", "__jaz_views__")

    def __init__(self, policy: ImportPolicy) -> None:
        self.__jaz_policy__ = policy
        self.__jaz_views__: dict[str, ModuleType] = {}

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = None, level: int = 0
    ) -> ModuleType | None:
        if fromlist is not None and not fromlist:
            # Only C code passes an empty list, as `datetime.strptime` does. It reads the module from sys.modules.
            __import__(name)
            return None
        if level or not self.__jaz_policy__.allows(name):
            refusal = self.__jaz_policy__.refusal("." * level + name)
            refusal.wanted = tuple(fromlist or [name])
            raise refusal
        module = __import__(name, fromlist=fromlist or ())
        return _view(self, name if fromlist else name.partition(".")[0], module)


def _view(importer: Importer, path: str, module: ModuleType) -> ModuleType:
    policy, views = importer.__jaz_policy__, importer.__jaz_views__
    if path in views:
        return views[path]
    view = ModuleType(module.__name__, module.__doc__)

    def look_up(name: str) -> Any:
        if name.startswith("__") and name not in _VISIBLE_DUNDERS:
            raise AttributeError(name)
        value = list(_public_names(module)) if name == "__all__" else getattr(module, name)
        if isinstance(value, ModuleType):
            # `os.path` is allowed by that name, although it calls itself posixpath. `random._os` is no submodule.
            inner = f"{path}.{name}"
            inner = inner if sys.modules.get(inner) is value else value.__name__
            if not policy.allows(inner):
                raise policy.refusal(inner)
            value = _view(importer, inner, value)
        elif not policy.allows_all and (_is_private(name) or _is_way_out(name, value)):
            raise ForbiddenError(f"Access to {path}.{name} is not allowed.")
        if callable(value) or isinstance(value, ModuleType) or path in DEFAULT_IMPORTS:
            setattr(view, name, value)
        return value

    vars(view).update(substitutes_for(module), __getattr__=look_up, __dir__=lambda: dir(module))
    return views.setdefault(path, view)


def _public_names(module: ModuleType) -> Iterable[str]:
    names: Iterable[str] | None = getattr(module, "__all__", None)
    return names or [name for name, value in vars(module).items() if name[0] != "_" and type(value) is not ModuleType]


def _is_private(name: str) -> bool:
    """Some private helpers, such as `dataclasses._create_fn`, run any text with the real builtins."""
    return name.startswith("_") and name not in _VISIBLE_DUNDERS


def _is_way_out(name: str, value: object) -> bool:
    if not callable(value):
        return value is sys.modules or value is vars(builtins)
    name = getattr(value, "__name__", name)
    if name in REFUSED_BUILTINS:
        return value is getattr(builtins, name, None)
    return name in ("system", "popen") and getattr(value, "__module__", None) in ("os", "posix", "nt")
