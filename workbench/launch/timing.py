from ..measure.timing import Timing, Timings

__all__ = ["Timing", "Timings"]
