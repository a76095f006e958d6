"""The `jaz-adapters` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .exceptions import TrajectoryError
from .viewer import write_page


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="jaz-adapters")
    commands = parser.add_subparsers(required=True, dest="command")
    summary = "Write a recording as one self-contained HTML page."
    view = commands.add_parser("view", help=summary, description=summary)
    view.add_argument("recording", metavar="RUN.json", type=Path, help="a file that TrajectoryRecorder wrote")
    view.add_argument("-o", "--output", metavar="PAGE.html", type=Path, help="default: RUN.html, beside the recording")
    given = parser.parse_args(arguments)
    try:
        page = write_page(given.recording, given.output)
    except TrajectoryError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    print(page)
    return 0


if __name__ == "__main__":
    sys.exit(main())
