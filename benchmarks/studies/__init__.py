"""Studies that anyone can run on their own model: `python -m benchmarks.studies --help`."""
