"""Where model code runs."""

from .base import BaseREPL, Continued, Door, Raised, Returned, Session, StepResult, TailCall
from .python import PythonREPL

__all__ = ["BaseREPL", "Continued", "Door", "PythonREPL", "Raised", "Returned", "Session", "StepResult", "TailCall"]
