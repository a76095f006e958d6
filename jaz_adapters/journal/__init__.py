"""Durable invokes: each effect is recorded, and a resumed run gets its variables back by running its steps again."""
