"""Thread maps, layouts, tiles and schedules."""
