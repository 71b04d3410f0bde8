"""What a sweep is: its claim or function, its grid, and the plan that has passed every check."""
