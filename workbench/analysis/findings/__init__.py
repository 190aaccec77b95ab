"""From a launch's events to findings, counters and traces."""
