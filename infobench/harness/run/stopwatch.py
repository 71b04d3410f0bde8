"""A trial's time, and its time limit. Neither counts Numba's compiling, which happens once."""

import faulthandler
import os
import threading
from time import perf_counter
from typing import Any

from numba.core import event


class Stopwatch(event.Listener):
    """Ends the process, with exit status 1, when a trial passes its limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._pauses = 1  # one between trials, and one for each compilation under way
        self._limit: float | None = None
        self._since = self._seconds = 0.0
        event.register("numba:compiler_lock", self)
        if hasattr(os, "register_at_fork"):  # a child has no watchdog thread to wait for
            os.register_at_fork(after_in_child=self._leave)

    def start(self, limit: float | None) -> None:
        self._limit, self._seconds = limit, 0.0
        self.on_end(None)

    def stop(self) -> float:
        self.on_start(None)
        return self._seconds

    def on_start(self, _compilation: Any) -> None:
        with self._lock:
            self._pauses += 1
            if self._pauses == 1:
                self._seconds += perf_counter() - self._since
                if self._limit:
                    faulthandler.cancel_dump_traceback_later()

    def on_end(self, _compilation: Any) -> None:
        with self._lock:
            self._pauses -= 1
            if self._pauses == 0:
                if self._limit:  # this watchdog needs no GIL, so it also ends compiled code
                    left = max(self._limit - self._seconds, 1e-3)
                    faulthandler.dump_traceback_later(left, exit=True, file=self._nowhere)
                self._since = perf_counter()

    def _leave(self) -> None:
        self._lock, self._limit = threading.Lock(), None
