"""From parsed PTX to the ops that the core runs."""
