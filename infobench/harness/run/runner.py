"""The loop that keeps a back end busy and stores results as they arrive."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from infobench.harness.define.measures import confirm_measures
from infobench.harness.define.plan import Plan
from infobench.harness.run.processes import Backend
from infobench.harness.run.progress import Progress
from infobench.harness.run.solving import next_round, usual_trials
from infobench.harness.run.worker import SLICE_SECONDS
from infobench.harness.store.trials import Store
from infobench.harness.trial import FAILED, OK, Result, Task

# Processes that one cell may crash or hang in a row before the run gives up on the rest of it.
MOST_LOST_PROCESSES = 3
_LARGEST_BATCH = 2000
_STORE_EVERY_SECONDS = 0.03
_IF_AN_OUTPUT = (
    "Run the sweep again. If the trials write that file with native code, have them call "
    "open(path, 'a').close() first, which marks it as theirs."
)


@dataclass(eq=False)
class _Queue:
    """One plan's trials that are yet to start."""

    plan: Plan
    pending: Iterator[Task]
    waiting: int
    returned: deque[Task] = field(default_factory=deque)
    running: int = 0
    batch_size: int = 1
    has_ended: bool = False
    has_succeeded: bool = False  # in this run; other threads set it
    is_confirmed: bool = False  # that its trials return the measures which it names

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
    is_alone: bool = False


class Runner:
    def __init__(self, store: Store, progress: Progress, *, fail_fast: bool) -> None:
        self._store, self._progress, self._fail_fast = store, progress, fail_fast
        self._batches: dict[Future[Any], _Batch] = {}
        self._arrived: list[tuple[Task, Result]] = []  # other threads append to it
        self._lost: Counter[int] = Counter()
        # Results whose files are not those of the others. A writer's news may yet excuse them.
        self._doubtful: list[tuple[Task, Result]] = []
        # Trials that were lost with a host. Each runs alone, to show whether it was the cause.
        self._suspects: deque[_Batch] = deque()
        self._failed = False

    def run(
        self,
        plans: Sequence[Plan],
        connect: Callable[[], Backend],
        finished: Callable[[Plan], None],
    ) -> None:
        """Run what the store lacks, and call `finished` once for each plan."""
        counts = [self._store.count(plan.name) for plan in plans]
        done, planned = map(sum, zip(*counts, strict=True))
        self._progress.begin(done, planned, likely=sum(map(usual_trials, plans)))
        queues = [
            _Queue(plan, self._store.pending(plan.name), planned - done)
            for plan, (done, planned) in zip(plans, counts, strict=True)
        ]
        for queue in queues:
            self._confirm(queue)
        if self._has_work(queues):
            backend = connect()
            try:
                self._work(queues, backend, finished)
            finally:
                backend.close()
                self._save()
        if self._doubtful:
            cause = self._store.ledger.conflict(self._doubtful[0][1].inputs)
            self._progress.say(f"Stopped, because {cause} since the run began. {_IF_AN_OUTPUT}")
            self._progress.dropped(self._store.set_stale_aside(plans))
        self._store.outputs.seal()
        for queue in queues:
            finished(queue.plan)

    def _work(
        self, queues: list[_Queue], backend: Backend, finished: Callable[[Plan], None]
    ) -> None:
        while self._has_work(queues):
            for queue in queues:
                if queue.has_succeeded and not queue.is_confirmed:
                    self._save()
                    self._confirm(queue)
            self._dispatch(queues, backend)
            self._save()
            if (self._failed and self._fail_fast) or (self._doubtful and not self._batches):
                return
            ended = [q for q in queues if q.has_ended and not self._doubtful]
            if ended:  # one at a time, so that the workers are fed in between
                queues.remove(ended[0])
                finished(ended[0].plan)
            patience = 0 if ended else _STORE_EVERY_SECONDS
            for future in wait(self._batches, patience, FIRST_COMPLETED).done:
                self._settle(self._batches.pop(future), is_orphaned=future.result())

    def _confirm(self, queue: _Queue) -> None:
        with closing(self._store.returned(queue.plan.name)) as returned:
            queue.is_confirmed = confirm_measures(queue.plan, returned)

    def _has_work(self, queues: list[_Queue]) -> bool:
        """A plan whose trials have all ended first gets its next round, if it has one."""
        for queue in queues:
            while not (queue.waiting or queue.running or queue.has_ended):
                self._save()
                is_stopping = self._doubtful or (self._failed and self._fail_fast)
                start = None if is_stopping else next_round(self._store, queue.plan)
                queue.has_ended = start is None
                if start is not None:
                    done, planned = self._store.count(queue.plan.name, start)
                    self._progress.extend(done, planned)
                    queue.pending = self._store.pending(queue.plan.name, start)
                    queue.waiting = planned - done
        return any(queue.waiting or queue.running for queue in queues)

    def _dispatch(self, queues: list[_Queue], backend: Backend) -> None:
        capacity = backend.capacity()
        while len(self._batches) < capacity and not (self._failed and self._fail_fast):
            if self._doubtful or (self._batches and self._is_isolating()):
                return
            if self._suspects:
                batch = self._suspects.popleft()
                batch.queue.waiting -= 1
                self._submit(batch, backend)
                continue
            # Workers take different plans while they can, so that they compile different kernels.
            queue = min((q for q in queues if q.waiting), key=lambda q: q.running, default=None)
            if queue is None:
                return
            size = min(queue.batch_size, -(-queue.waiting // (2 * capacity)))
            self._submit(_Batch(queue, queue.take(size)), backend)

    def _is_isolating(self) -> bool:
        return bool(self._suspects) or any(batch.is_alone for batch in self._batches.values())

    def _submit(self, batch: _Batch, backend: Backend) -> None:
        wanted, batch.tasks = batch.tasks, []
        for task in wanted:
            if self._lost[task.cell] < MOST_LOST_PROCESSES:
                batch.tasks.append(task)
            else:
                reason = f"not run: this cell lost {MOST_LOST_PROCESSES} processes in a row"
                self._arrived.append((task, Result(FAILED, reason, {})))
        if batch.tasks:
            batch.queue.running += 1
            job, deliver = batch.queue.plan.job, partial(self._deliver, batch)
            self._batches[backend.submit(job, batch.tasks, deliver)] = batch

    def _deliver(self, batch: _Batch, task: Task, result: Result) -> None:
        batch.done += 1
        batch.seconds += result.seconds
        if result.status == FAILED:
            self._failed = True
        if result.lost_process:
            self._lost[task.cell] += 1
        else:
            self._lost.pop(task.cell, None)
        self._arrived.append((task, result))
        batch.queue.has_succeeded |= result.status == OK

    def _settle(self, batch: _Batch, is_orphaned: bool) -> None:
        if is_orphaned and batch.is_alone:
            lost = Result(FAILED, "each Dask worker that ran it died", {}, lost_process=True)
            self._deliver(batch, batch.tasks[0], lost)
        queue, rest = batch.queue, batch.tasks[batch.done :]
        queue.running -= 1
        queue.waiting += len(rest)
        if is_orphaned:
            self._suspects += (_Batch(queue, [task], is_alone=True) for task in rest)
        else:
            queue.returned.extendleft(reversed(rest))
        fits = int(0.8 * SLICE_SECONDS * batch.done / max(batch.seconds, 1e-9))
        queue.batch_size = max(min(fits, 8 * queue.batch_size, _LARGEST_BATCH), 1)

    def _save(self) -> None:
        # Results leave the list only once they are stored, so Ctrl-C here drops none.
        results = self._arrived[:]
        if results:
            self._store.learn(result.news for _, result in results if result.news)
            sound: list[tuple[Task, Result]] = []
            doubtful: list[tuple[Task, Result]] = []
            for pair in (*self._doubtful, *results):
                in_doubt = pair[1].status != FAILED and self._store.ledger.conflict(pair[1].inputs)
                (doubtful if in_doubt else sound).append(pair)
            self._store.add(sound)
            self._doubtful = doubtful
            del self._arrived[: len(results)]
            self._progress.advance(sound)
