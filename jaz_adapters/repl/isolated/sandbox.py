"""The bubblewrap command line: an empty machine with Python in it."""

from __future__ import annotations

import marshal
import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

from ...exceptions import ConfigurationError
from .boot import COMPILED_FOLDERS
from .process import Transport, WorkerProcess

_HOW_TO_GET_IT = (
    "IsolatedREPL needs bubblewrap 0.8 or later, on Linux: `apt install bubblewrap` or `dnf install bubblewrap`. "
    "It also needs unprivileged user namespaces, which Docker's default profile and some distributions turn off. "
    "No code was run."
)
# What shared libraries and time zones need. Not all of /usr, where a container keeps its application.
_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo"),
)
_PACKAGE = Path(__file__).parents[2]
_PACKAGE_INSIDE = "/run/jaz/jaz_adapters"
_MOST_MATH_THREADS = 4  # Each takes a buffer that counts towards the memory limit.


class Sandbox(NamedTuple):
    """Sessions whose sandboxes are equal may share a worker."""

    memory_limit_mb: int
    mounts: tuple[Path, ...]
    writable_mounts: tuple[Path, ...]

    @property
    def reaches_outside(self) -> bool:
        return bool(self.writable_mounts)

    def launch(self) -> Transport:
        if (bwrap := shutil.which("bwrap")) is None:
            raise ConfigurationError(f"bwrap was not found. {_HOW_TO_GET_IT}")
        with open(os.memfd_create("compiled"), "wb") as compiled:
            compiled.write(_compiled_worker())
            compiled.seek(0)
            return WorkerProcess([bwrap, *self._arguments(compiled.fileno())], _environment(), [compiled.fileno()])

    def refusal(self, complaint: str) -> ConfigurationError:
        return ConfigurationError(f"The sandbox did not start: {complaint or 'it said nothing'}\n{_HOW_TO_GET_IT}")

    def _arguments(self, compiled: int) -> list[str]:
        python, packages = os.path.realpath(sys.executable), _site_packages()
        arguments = "--unshare-all --unshare-user --disable-userns --cap-drop ALL --as-pid-1 --new-session".split()
        arguments += "--hostname sandbox --proc /proc --dev /dev".split()
        for scratch in ("/tmp", "/dev/shm"):
            arguments += ["--size", str(self.memory_limit_mb << 19), "--tmpfs", scratch]
        for path in dict.fromkeys((*_SYSTEM, *_standard_library(), python, *packages)):
            arguments += ["--ro-bind-try", path, path]
        arguments += ["--ro-bind", str(_PACKAGE), _PACKAGE_INSIDE, "--file", str(compiled), f"{_PACKAGE_INSIDE}.code"]
        options = dict.fromkeys(self.mounts, "--ro-bind") | dict.fromkeys(self.writable_mounts, "--bind")
        for mount in sorted(options):  # A folder before what is inside it.
            arguments += [options[mount], str(mount), str(mount)]
        for read_only in ("/proc", "/dev", "/"):
            arguments += ["--remount-ro", read_only]
        boot = f"{_PACKAGE_INSIDE}/repl/isolated/boot.py"
        return [*arguments, "--chdir", "/tmp", python, "-SBP", boot, str(self.memory_limit_mb), *packages]


def existing(name: str, paths: Iterable[str | os.PathLike[str]]) -> tuple[Path, ...]:
    if isinstance(paths, str | os.PathLike):
        raise ConfigurationError(f"{name} takes a list of paths, such as [{os.fspath(paths)!r}].")
    absolute = tuple(Path(os.path.abspath(os.path.expanduser(path))) for path in paths)
    for path in absolute:
        if not path.exists():
            raise ConfigurationError(f"{name}: {path} does not exist.")
    return absolute


@cache
def _compiled_worker() -> bytes:
    """The worker can write no bytecode, and compiling its modules at each start would double the wait."""
    paths = [path for folder in COMPILED_FOLDERS for path in Path(f"{_PACKAGE}{folder}").glob("*.py")]
    names = {".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts): str(path) for path in paths}
    codes = {
        name.removesuffix(".__init__"): SourceFileLoader(name, path).get_code(name) for name, path in names.items()
    }
    return marshal.dumps({name: marshal.dumps(code) for name, code in codes.items()})


def _standard_library() -> list[str]:
    """A Python of its own keeps its shared libraries beside its modules."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    return [str(stdlib.parent), str(stdlib.resolve().parent)]


def _site_packages() -> list[str]:
    """Not the folders that PYTHONPATH or an editable install adds: those are the user's projects."""
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    return [path for path in sys.path if path in installed or Path(path).name in ("site-packages", "dist-packages")]


def _environment() -> dict[str, str]:
    threads = str(min(os.cpu_count() or 1, _MOST_MATH_THREADS))
    zone = {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
    return {
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTHONHASHSEED": "0",
        "OPENBLAS_NUM_THREADS": threads,
        "OMP_NUM_THREADS": threads,
        **zone,
    }
