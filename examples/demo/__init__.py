"""A real model at work through JazAgent and LangGraph, with its answers checked."""
