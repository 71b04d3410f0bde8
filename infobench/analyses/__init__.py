"""What the commands do with a user's file, from preparing its rows to writing the results."""

from collections.abc import Callable

# Told what is being done, how much of it is done, and how much there is if that is known.
Progress = Callable[[str, int, int | None], None]
