"""Pure functions of data: traces, findings, comparisons, layouts and schedules."""
