"""Progress on a terminal, and plain lines anywhere else. rich is imported when a live tree starts."""

from .hooks import FileLogger, PrintLogger

__all__ = ["FileLogger", "PrintLogger"]
