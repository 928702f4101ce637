"""A folder for each target: its conversion pass, its emitter and its launcher."""
