"""A worker beside a remote Jupyter kernel, which cannot call the host. The host polls it by executing code there.

The kernel needs Python 3.11 or later on Linux, and nothing installed: this package's source is sent to it.
"""

from __future__ import annotations

import base64
import io
import os
import re
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...exceptions import ConfigurationError
from .process import Transport

_PACKAGE = Path(__file__).parents[2]
_MOST_AT_ONCE = 2 << 20
_POLL = 0.25
_ANSWER = re.compile(r"jaz:(?:gone|=([\w+/=]*)):jaz")

_INSTALL = """
def {station}():
    import atexit, base64, importlib, io, shutil, sys, tempfile, zipfile
    if sys.version_info < (3, 11) or sys.platform != "linux":
        raise RuntimeError("It has Python " + sys.version.split()[0] + " on " + sys.platform)
    folder = tempfile.mkdtemp(prefix="jaz-")
    atexit.register(shutil.rmtree, folder, True)
    zipfile.ZipFile(io.BytesIO(base64.b64decode({archive!r}))).extractall(folder)
    package = sys.modules[{station!r}] = type(sys)({station!r})
    package.__path__ = [folder + "/jaz_adapters/repl/isolated"]
    return importlib.import_module({station!r} + ".station").Station()
{station} = {station}()
"""


class Kernel:
    """`execute` runs code in the kernel, and gives the text of its last expression."""

    reaches_outside = True

    def __init__(self, execute: Callable[[str], str]) -> None:
        self._execute = execute
        self._station = f"_jaz_{os.urandom(4).hex()}"
        self._lock = threading.RLock()
        self._is_installed = False

    def launch(self) -> Transport:
        name = os.urandom(8).hex()
        try:
            with self._lock:
                if not self._is_installed:
                    self._execute(_INSTALL.format(station=self._station, archive=_archive()))
                    self._is_installed = True
            self.call("launch", name)
        except Exception as error:
            self._is_installed = False  # The kernel may have been restarted.
            raise self.refusal(str(error)[-2_000:]) from error
        return _KernelWorker(self, name)

    def refusal(self, complaint: str) -> ConfigurationError:
        return ConfigurationError(
            f"The remote kernel could not start a worker, so no code was run. It needs Python 3.11 or later, on Linux."
            f"\n{complaint}"
        )

    def call(self, method: str, *arguments: object) -> bytes | None:
        with self._lock:
            text = self._execute(f"{self._station}.{method}{arguments!r}")
        if (answer := _ANSWER.search(text)) is None:
            raise ValueError(f"The executor did not give the value of the last expression, but {text[:200]!r}.")
        return None if answer[1] is None else base64.b64decode(answer[1])


class _KernelWorker:
    grace = 10.0
    round_trip = 2.0

    def __init__(self, kernel: Kernel, name: str) -> None:
        self._kernel = kernel
        self._name = name
        self._outbox = bytearray()
        self._queueing = threading.Lock()
        self._is_broken = self._is_closed = False

    def send(self, data: bytes) -> None:
        with self._queueing:
            self._outbox += data

    def receive(self, timeout: float) -> bytes | None:
        with self._queueing:
            sent = base64.b64encode(self._outbox[:_MOST_AT_ONCE]).decode()
            del self._outbox[:_MOST_AT_ONCE]
        return self._call("exchange", sent, 0 if self._outbox else _POLL) if not self._is_broken else None

    def restart(self) -> None:
        self._call("restart")

    def reconnect(self) -> None:
        self._outbox.clear()
        self._is_broken = False
        self._call("reconnect")

    def close(self) -> str:
        was_closed, self._is_closed, self._is_broken = self._is_closed, True, True
        return "" if was_closed else (self._call("close") or b"").decode(errors="replace")

    def _call(self, method: str, *arguments: object) -> bytes | None:
        """After a failed call, bytes may be missing either way. So the worker counts as gone."""
        was_broken, self._is_broken = self._is_broken, True
        with suppress(Exception):
            answer = self._kernel.call(method, self._name, *arguments)
            self._is_broken = was_broken
            return answer
        return None


@cache
def _archive() -> str:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in _PACKAGE.rglob("*.py"):
            archive.writestr(str(path.relative_to(_PACKAGE.parent)), path.read_bytes())
    return base64.b64encode(packed.getvalue()).decode()
