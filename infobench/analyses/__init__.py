"""What the commands do with a user's file, from preparing its rows to writing the results."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from infobench.kernels.progress import watching

# Told what is being done, how much of it is done, and how much there is if that is known.
Progress = Callable[[str, int, int | None], None]


def showing(progress: Progress, work: str) -> AbstractContextManager[None]:
    """Passes on how far the library's calls inside the block have come."""
    return watching(lambda share: progress(work, round(share * 10_000), 10_000))
