"""The loop that keeps a back end busy and stores results as they arrive."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from infobench.harness.plan import Plan
from infobench.harness.processes import Backend
from infobench.harness.progress import Progress
from infobench.harness.store import Store
from infobench.harness.trial import FAILED, Result
from infobench.harness.worker import SLICE_SECONDS, Task

# Processes that one cell may crash or hang in a row before the run gives up on the rest of it.
MOST_LOST_PROCESSES = 3
_LARGEST_BATCH = 2000
_STORE_EVERY_SECONDS = 0.03


@dataclass(eq=False)
class _Queue:
    """One plan's trials that are yet to start."""

    plan: Plan
    pending: Iterator[Task]
    waiting: int
    returned: deque[Task] = field(default_factory=deque)
    running: int = 0
    batch_size: int = 1

    def take(self, most: int) -> list[Task]:
        tasks = [self.returned.popleft() for _ in range(min(most, len(self.returned)))]
        tasks += islice(self.pending, most - len(tasks))
        self.waiting -= len(tasks)
        return tasks


@dataclass
class _Batch:
    queue: _Queue
    tasks: list[Task]
    done: int = 0
    seconds: float = 0.0


class Runner:
    def __init__(self, store: Store, progress: Progress, *, fail_fast: bool) -> None:
        self._store, self._progress, self._fail_fast = store, progress, fail_fast
        self._batches: dict[Future[Any], _Batch] = {}
        self._arrived: list[tuple[Task, Result]] = []  # other threads append to it
        self._lost: Counter[int] = Counter()
        self._failed = False

    def run(
        self,
        plans: Sequence[Plan],
        connect: Callable[[], Backend],
        finished: Callable[[Plan], None],
    ) -> None:
        """Run what the store lacks, and call `finished` once for each plan."""
        counts = [self._store.count(plan.name) for plan in plans]
        self._progress.begin(*map(sum, zip(*counts, strict=True)))
        queues = [
            _Queue(plan, self._store.pending(plan.name), planned - done)
            for plan, (done, planned) in zip(plans, counts, strict=True)
        ]
        if any(queue.waiting for queue in queues):
            backend = connect()
            try:
                self._work(queues, backend, finished)
            finally:
                backend.close()
                self._save()
        for queue in queues:
            finished(queue.plan)

    def _work(
        self, queues: list[_Queue], backend: Backend, finished: Callable[[Plan], None]
    ) -> None:
        while any(queue.waiting or queue.running for queue in queues):
            self._dispatch(queues, backend)
            self._save()
            if self._failed and self._fail_fast:
                return
            ended = [queue for queue in queues if not queue.waiting and not queue.running]
            if ended:  # one at a time, so that the workers are fed in between
                queues.remove(ended[0])
                finished(ended[0].plan)
            patience = 0 if ended else _STORE_EVERY_SECONDS
            for future in wait(self._batches, patience, FIRST_COMPLETED).done:
                future.result()
                self._settle(self._batches.pop(future))

    def _dispatch(self, queues: list[_Queue], backend: Backend) -> None:
        capacity = backend.capacity()
        while len(self._batches) < capacity and not (self._failed and self._fail_fast):
            # Workers take different plans while they can, so that they compile different kernels.
            queue = min((q for q in queues if q.waiting), key=lambda q: q.running, default=None)
            if queue is None:
                return
            tasks = []
            for task in queue.take(min(queue.batch_size, -(-queue.waiting // (2 * capacity)))):
                if self._lost[task.cell] < MOST_LOST_PROCESSES:
                    tasks.append(task)
                else:
                    reason = f"not run: this cell lost {MOST_LOST_PROCESSES} processes in a row"
                    self._arrived.append((task, Result(FAILED, reason, {})))
            if tasks:
                self._submit(_Batch(queue, tasks), backend)

    def _submit(self, batch: _Batch, backend: Backend) -> None:
        def deliver(task: Task, result: Result) -> None:
            batch.done += 1
            batch.seconds += result.seconds
            if result.status == FAILED:
                self._failed = True
            if result.lost_process:
                self._lost[task.cell] += 1
            else:
                self._lost.pop(task.cell, None)
            self._arrived.append((task, result))

        batch.queue.running += 1
        self._batches[backend.submit(batch.queue.plan.job, batch.tasks, deliver)] = batch

    def _settle(self, batch: _Batch) -> None:
        queue, rest = batch.queue, batch.tasks[batch.done :]
        queue.running -= 1
        queue.waiting += len(rest)
        queue.returned.extendleft(reversed(rest))
        fits = int(0.8 * SLICE_SECONDS * batch.done / max(batch.seconds, 1e-9))
        queue.batch_size = max(min(fits, 8 * queue.batch_size, _LARGEST_BATCH), 1)

    def _save(self) -> None:
        # Results leave the list only once they are stored, so Ctrl-C here drops none.
        results = self._arrived[:]
        if results:
            self._store.add(results)
            del self._arrived[: len(results)]
            self._progress.advance(results)
