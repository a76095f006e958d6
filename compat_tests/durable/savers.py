"""Real checkpointers, sync and async, from an address: a SQLite file's path or a PostgreSQL URL."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


def saver_at(address, is_async=False):
    """A context manager, async if asked."""
    kinds = (PostgresSaver, AsyncPostgresSaver) if address.startswith("postgres") else (SqliteSaver, AsyncSqliteSaver)
    return kinds[is_async].from_conn_string(address)


@contextmanager
def postgres_server():
    """A server of our own, in a temporary folder and on a free loopback port."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), *filter(None, [shutil.which("pg_ctl")])]
    if not found:
        pytest.skip("PostgreSQL is not installed (on Debian: apt-get install postgresql).")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="jaz-postgres-") as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*arguments):
            command = [found[-1], "-D", f"{folder}/data", "-s", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        pg_ctl("initdb", "-o", "--auth=trust --username=jaz --encoding=UTF8 --locale=C --no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        pg_ctl("start", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            address = f"postgresql://jaz@127.0.0.1:{port}/postgres"
            with saver_at(address) as saver:
                saver.setup()
            yield address
        finally:
            pg_ctl("stop", "-w", "-m", "immediate")
