"""The earth mover's distance: its record, the closed form on a line, and the exact solver."""
