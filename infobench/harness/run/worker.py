"""The process that runs trials, so that a crash or a hang costs one trial and nothing else.

It reads batches from its standard input, and answers each with `READY` (or the reason why it
cannot run), a result for every trial as it ends, and None.
"""

import os
import pickle
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from time import perf_counter
from typing import IO, Any

from infobench.harness.define.plan import Job
from infobench.harness.errors import explain
from infobench.harness.run.stopwatch import Stopwatch
from infobench.harness.run.witness import Witness
from infobench.harness.trial import FAILED, Result, Task, run_trial
from infobench.harness.watch.libraries import package_digest

READY = "ready"
# After this long a worker hands back the rest of its batch, for idle workers to share.
SLICE_SECONDS = 1.0


def serve(scratch: str) -> None:
    """`scratch` is an empty folder of this process's own."""
    # The pipes move aside, so that the experiment may print, and read nothing.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if hasattr(os, "register_at_fork"):  # or the experiment's children would hide its crash
        os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, replies.fileno()))
    inbox: SimpleQueue[tuple[Job | None, list[Task]]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox, scratch), daemon=True).start()

    def reply(message: Any) -> None:
        try:
            replies.write(pickle.dumps(message))
            replies.flush()
        except OSError:
            _leave(scratch)

    package, stopwatch, witness = package_digest(), Stopwatch(), Witness(Path(scratch))
    while True:
        new_job, tasks = inbox.get()
        if new_job is not None:
            job = new_job
            try:
                job.code.check_installation(package)
                function = witness.load(job.code, job.outputs, job.anchors)
            except BaseException as error:
                reply(explain(error))
                os._exit(1)
        reply(READY)
        deadline = perf_counter() + SLICE_SECONDS
        for task in tasks:
            witness.expect(job.paths.named_by(task.parameters))
            with witness:
                result = _attempt(function, job, task, stopwatch)
            is_last = task is tasks[-1] or perf_counter() > deadline
            reply((*result[:5], *witness.report(is_last)))
            if is_last:
                break
        reply(None)


def _listen(requests: IO[bytes], inbox: SimpleQueue[Any], scratch: str) -> None:
    with suppress(Exception):
        while True:
            inbox.put(pickle.load(requests))
    _leave(scratch)


def _leave(scratch: str) -> None:
    """The sweep has gone, even if it was killed."""
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _attempt(function: Callable[..., Any], job: Job, task: Task, stopwatch: Stopwatch) -> Result:
    stopwatch.start(job.time_limit)
    try:
        given = job.paths.arguments(task.parameters)
        result = run_trial(
            function, given, task.entropy, task.trial, allow_nan=not job.code.is_claim
        )
    except BaseException as error:
        result = Result(FAILED, explain(error), {})
    return Result(*result[:3], stopwatch.stop())
