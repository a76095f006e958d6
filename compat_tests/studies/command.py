import json

from benchmarks.studies.cli import main


def study(capsys, *arguments, model="scripted", status=0):
    """Runs the command with --json, and gives the object that it printed."""
    assert main([*map(str, arguments), "--model", model, "--json"]) == status
    return json.loads(capsys.readouterr().out)
