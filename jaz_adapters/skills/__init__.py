"""Saving what a meta-agent has learned as a Python file, and loading it in a later run."""

from .file import load_skills, save_skills

__all__ = ["load_skills", "save_skills"]
