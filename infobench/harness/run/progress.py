"""The progress bar, and failures as they happen, on the standard error stream."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

from rich import progress as bars
from rich.console import Console

from infobench.harness.trial import FAILED, Result, Task, describe

_MOST_SHOWN, _MOST_CAUSES = 20, 5


class Progress:
    """The bar shows on a terminal or in a notebook only."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            "trials",
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._task = self._bar.add_task("", total=None)
        self._planned = self._likely = 0
        self._failed_cells: set[int] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, done: int, total: int, likely: int = 0) -> None:
        """A search plans its trials as it goes, and is `likely` to reach that many."""
        if done:
            self.say(f"{done} of {total} trials are stored already.")
        self._likely = likely
        self.extend(done, total)

    def extend(self, done: int, total: int) -> None:
        self._planned += total
        self._bar.update(self._task, advance=done, total=max(self._planned, self._likely))

    def dropped(self, counts: Mapping[str, int]) -> None:
        """Say how many stored trials no longer count, for each of the commonest causes."""
        causes = Counter(counts).most_common()
        if rest := sum(count for _, count in causes[_MOST_CAUSES:]):
            causes[_MOST_CAUSES:] = [("other files have changed", rest)]
        for cause, count in causes:
            trials = "1 stored trial is" if count == 1 else f"{count} stored trials are"
            self.say(f"{trials} dropped, because {cause}.")

    def advance(self, results: Sequence[tuple[Task, Result]]) -> None:
        self._bar.advance(self._task, len(results))
        for task, result in results:
            if result.status == FAILED and task.cell not in self._failed_cells:
                self._show_failure(task, result)

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def _show_failure(self, task: Task, result: Result) -> None:
        if len(self._failed_cells) <= _MOST_SHOWN:
            self._failed_cells.add(task.cell)
            where = describe({**task.parameters, "trial": task.trial})
            self.say(
                f"failed: {where}: {result.message}"
                if len(self._failed_cells) <= _MOST_SHOWN
                else "More cells are failing; their errors go to the results only."
            )
