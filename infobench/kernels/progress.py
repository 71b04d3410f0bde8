"""How far a long call has come. Loops give their turns portions of the whole, which nest.

Nothing here changes how work is cut, so results are the same whether or not anyone watches.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, repeat

from infobench.kernels.threads import run_tasks

# Takes the share of the innermost portion that has just been done.
_advance: ContextVar[Callable[[float], None] | None] = ContextVar("advance", default=None)
# A loop of unknown length is taken to be half done after so many turns.
_USUAL_TURNS = 10


@contextmanager
def watching(report: Callable[[float], None]) -> Iterator[None]:
    """Tell `report`, from any thread, what share of the block's work is done."""
    done, lock = 0.0, threading.Lock()

    def advance(share: float) -> None:
        nonlocal done
        with lock:
            report(done := min(done + share, 1.0))

    advance(0.0)
    with _advance.set(advance):
        yield


@contextmanager
def portion(share: float) -> Iterator[None]:
    """The block is this share of the work around it, whatever is reported inside."""
    if (outer := _advance.get()) is None:
        yield
        return
    told = 0.0

    def report(done: float) -> None:
        nonlocal told
        outer((done - told) * share)
        told = done

    with watching(report):
        yield
    report(1.0)


def paced[Item](items: Collection[Item]) -> Iterable[Item]:
    """For a loop whose turns take equally long."""
    return _in_portions(items, repeat(1 / max(len(items), 1))) if _advance.get() else items


def open_ended[Item](items: Iterable[Item]) -> Iterable[Item]:
    """For a loop that stops when it has converged. The shares fall, and sum to 1."""
    shares = (_USUAL_TURNS / (turn * (turn + 1)) for turn in count(_USUAL_TURNS))
    return _in_portions(items, shares) if _advance.get() else items


def paced_tasks[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], share: float = 1.0
) -> list[Result]:
    """`run_tasks`, for tasks that take equally long and are together this share of the work."""
    if _advance.get() is None:
        return run_tasks(work, tasks)

    def counted(task: Task) -> Result:
        with portion(share / len(tasks)):
            return work(task)

    return run_tasks(counted, tasks)


def _in_portions[Item](items: Iterable[Item], shares: Iterable[float]) -> Iterator[Item]:
    for item, share in zip(items, shares, strict=False):
        with portion(share):
            yield item
