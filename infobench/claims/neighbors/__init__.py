"""Near neighbours: bounds and pruning."""
