"""Recording runs as ATIF trajectories, and replaying them."""

from .recorder import TrajectoryRecorder
from .replay import TrajectoryReplay

__all__ = ["TrajectoryRecorder", "TrajectoryReplay"]
