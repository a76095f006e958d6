"""The script that a worker starts from. Its first process only keeps watch; the second serves the host.

In a sandbox the first is process 1, so the kernel ends every other process there when it ends.
"""

import gc
import marshal
import os
import select
import signal
import sys
from contextlib import suppress
from importlib.machinery import FileFinder, SourceFileLoader
from types import CodeType

COMPILED_FOLDERS = ("", "/protocol", "/repl", "/repl/isolated")
"""The host sends the bytecode of these. A module from elsewhere is compiled when it is imported."""

_PATROL_MS = 100
_MOST_PROCESSES = 256


def main(memory_limit_mb: int, search_path: list[str]) -> None:
    lifeline = os.dup(0)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    if os.fork():
        os.dup2(nowhere, 2)
        _keep_watch(lifeline, memory_limit_mb)
    os.setpgid(0, 0)
    _limit(memory_limit_mb)
    gc.disable()
    _load_package_lightly()
    sys.path += search_path
    from jaz_adapters.repl.isolated.worker import Worker

    gc.freeze()  # So that collections do not make each snapshot copy these pages.
    gc.enable()
    worker = Worker(lifeline)
    os.dup2(nowhere, 2)
    worker.serve()


def _keep_watch(lifeline: int, memory_limit_mb: int) -> None:
    import ctypes

    signal.signal(signal.SIGCHLD, _reap)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    set_dumpable = 4
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)  # So that no other process can attach to this one.
    _reap()
    poll = select.poll()
    poll.register(lifeline, select.POLLHUP)
    while not poll.poll(_PATROL_MS if memory_limit_mb and os.getpid() == 1 else None):
        _cap_the_total(2 * memory_limit_mb << 10)  # The worker and its snapshot may each reach the limit.
    os._exit(0)


def _cap_the_total(limit_kb: int) -> None:
    """The kernel's limit is for each process, and leaves out shared memory. This kills the group that has the most."""
    processes = [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]
    is_crowded = len(processes) > _MOST_PROCESSES
    resident = {pid: _kilobytes(f"/proc/{pid}/status", ("RssAnon:", "RssShmem:")) for pid in processes}
    if not (is_crowded or sum(resident.values()) > limit_kb):
        return
    groups: dict[int, int] = {}
    for pid, size in resident.items():
        with suppress(OSError):  # Slower to read, but it counts the pages that forks share only once.
            share = _kilobytes(f"/proc/{pid}/smaps_rollup", ("Pss_Anon:", "Pss_Shmem:")) or size
            group = os.getpgid(pid)
            groups[group] = groups.get(group, 0) + (1 if is_crowded else share)
    if groups and (is_crowded or sum(groups.values()) > limit_kb):
        with suppress(OSError):
            os.killpg(max(groups, key=groups.__getitem__), signal.SIGKILL)


def _kilobytes(path: str, fields: tuple[str, ...]) -> int:
    with suppress(OSError), open(path, errors="replace") as file:
        return sum(int(line.split()[1]) for line in file if line.startswith(fields))
    return 0


def _reap(*_: object) -> None:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:  # With no snapshot left, the host should not wait for one.
        os._exit(1)


def _limit(memory_limit_mb: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if memory_limit_mb:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit_mb << 20,) * 2)


def _load_package_lightly() -> None:
    """Without the package's `__init__`, which imports what only the host needs, and with no framework plugged in."""
    package, hosts = type(sys)("jaz_adapters"), type(sys)("jaz_adapters.hosts")
    package.__path__ = [folder := os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
    if os.path.exists(f"{folder}.code"):
        _use_compiled(folder)
    vars(hosts)["active_hosts"] = list
    sys.modules.update({module.__name__: module for module in (package, hosts)})


def _use_compiled(folder: str) -> None:
    with open(f"{folder}.code", "rb") as file:
        compiled = marshal.loads(file.read())

    class Loader(SourceFileLoader):
        def get_code(self, name: str) -> CodeType | None:
            return marshal.loads(compiled.pop(name)) if name in compiled else super().get_code(name)

    for inside in COMPILED_FOLDERS:
        sys.path_importer_cache[folder + inside] = FileFinder(folder + inside, (Loader, [".py"]))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
