"""The command. A study is a package with `add_arguments(parser)` and `run(setting, options)`, which gives a Report."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from jaz_adapters.exceptions import JazException

from .hosts import HOSTS
from .report import Report, print_report
from .setting import Setting, UsageError, output_path

_STUDIES = {
    "recall": "answer from facts that left the window long ago",
    "improve": "a meta-agent teaches its solvers, batch by batch",
    "tasks": "short checked tasks for a real model, beside other harnesses",
}
_SCRIPTED = "The model is a fixed script. The scores test the harness, and are no model's accuracy."


def main(arguments: Sequence[str] | None = None) -> int:
    """Exits with 0 after a whole run, 1 after one that stopped early, and 2 if it could not start."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments).parse_args(arguments)
    has_history, params = not options.no_history, dict(options.param)
    setting = Setting(options.model, options.host, options.seed, has_history, options.max_cost, params)
    try:
        with redirect_stdout(sys.stderr):  # Some providers' clients print.
            report: Report = options.run(setting, options)
        _show(report, setting, options)
    except (UsageError, JazException, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 1 if report.stopped else 0


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies", description="Run a study on a model.")
    studies = parser.add_subparsers(dest="study", required=True)
    for name, summary in _STUDIES.items():
        command = studies.add_parser(name, help=summary, description=summary)
        add = command.add_argument
        add("--model", required=True, metavar="{scripted,local,LITELLM_ID}")
        add("--host", choices=HOSTS, default=Setting.host, help="default: %(default)s")
        add("--seed", type=int, default=Setting.seed, metavar="N", help="default: %(default)s")
        add("--no-history", action="store_true", help="the paper's ablation: prompt and history are not variables")
        add("--max-cost", type=_dollars, default=Setting.max_cost, metavar="DOLLARS", help="default: 5; inf for no cap")
        add("--param", type=_param, action="append", default=[], metavar="NAME=VALUE", help="for LiteLLM; repeatable")
        add("--plot", type=output_path, default=f"{name}.svg", metavar="PATH", help="default: %(default)s")
        add("--json", action="store_true", help="print one JSON object, and draw no plot")
        if name in arguments[:1]:
            study = import_module(f".{name}", __package__)
            study.add_arguments(command)
            command.set_defaults(run=study.run)
    return parser


def _dollars(text: str) -> float:
    try:
        if (dollars := float(text)) > 0:
            return dollars
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")


def _param(text: str) -> tuple[str, object]:
    """The value is JSON, or else text."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier() or name == "model":
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, such as temperature=0, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _show(report: Report, setting: Setting, options: argparse.Namespace) -> None:
    notes = [*report.notes, *([_SCRIPTED] if setting.is_scripted else [])]
    if report.stopped:
        notes.append(f"Stopped early. {report.stopped}")
    if options.json:
        about = {"study": options.study, "model": setting.model, "scripted": setting.is_scripted, "host": setting.host}
        about |= {"seed": setting.seed, "history": setting.has_history, "stopped": report.stopped}
        print(json.dumps({**about, **report.figures, "notes": notes}))
        return
    history = "with" if setting.has_history else "without"
    title = f"{options.study}: {setting.model} model on {setting.host}, {history} history, seed {setting.seed}"
    print_report(title, report, notes)
    options.plot.write_text(report.plot.svg(title + (", stopped early" if report.stopped else "")), encoding="utf-8")
    print(f"The plot is in {options.plot}.")
