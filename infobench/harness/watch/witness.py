"""In a worker: the record of the files behind each trial's values."""

import hashlib
import json
import marshal
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from infobench.harness.experiment import Code
from infobench.harness.libraries import unwatched_folders
from infobench.harness.watch import hooks
from infobench.harness.watch.hooks import LISTED, UPDATED, WRITTEN, Event, stamp
from infobench.harness.watch.records import (
    CHANGED,
    EVERY_FILE,
    MISSING,
    MOST_BYTES_HASHED,
    Entry,
    Inputs,
    News,
    file_digest,
    files_under,
)
from infobench.harness.watch.retention import Memory

_STARTUP = str(Path(__file__).with_name("startup"))
# A named folder is looked over after each trial, if that takes under this share of the time.
_SURVEY_SHARE = 0.1
_ALWAYS_SURVEYED = 100  # files


class _Chain:
    """Entries that only grow, each of them recorded once."""

    def __init__(self) -> None:
        self.entries: set[Entry] = set()
        self.unrecorded: list[Entry] = []
        self.head = b""

    def add(self, entry: Entry) -> None:
        if entry not in self.entries:
            self.entries.add(entry)
            self.unrecorded.append(entry)


class Witness:
    """A trial depends on all that its process has read, since the experiment may have cached it.

    The exception is what earlier cells' parameters named, if the experiment has kept nothing
    since then. Without it, an edit to one of many files would cost the trials of all later ones.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._events = folder, set[Event]()
        self._journal = (folder / hooks.JOURNAL).open("ab+", buffering=0)
        self._taken, self._unread = 0, b""
        self._lasting, self._own = _Chain(), _Chain()
        self._named: tuple[str, ...] = ()
        self._surveyed: dict[str, dict[str, Any]] = {}  # each named path's files, and their stamps
        self._next_survey = 0.0
        self._memory: Memory | None = None
        self._updated: dict[str, Any] = {}
        self._written: set[str] = set()
        self._filled: set[str] = set()
        self._told: set[bytes] = set()
        self._news = News([], [], [])
        self._last: tuple[tuple[bytes, bytes], bytes] = (b"", b""), b""
        self._recorder = hooks.Recorder(self._events.add)
        self._recorder.thread.is_ours = True
        search_path = filter(None, [_STARTUP, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(search_path)
        os.environ |= {hooks.FOLDER_VARIABLE: str(folder), "INFOBENCH_PYTHON": sys.version}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._become_child)

    def load(self, code: Code, outputs: tuple[str, ...], anchors: tuple[str, ...]) -> Any:
        """The experiment's function. What it reads on import counts for every trial."""
        self._change_named(())
        snapshot = {name: tuple(source) for name, source in code.sources.items()}
        self._own_files = (*outputs, *code.files)
        ignored = (*unwatched_folders(), str(self._folder), *self._own_files)
        (self._folder / hooks.SETTINGS).write_bytes(marshal.dumps((snapshot, ignored)))
        self._recorder.ignored, self._anchors, self._modules = ignored, anchors, list(snapshot)
        with self:
            self._function: Callable[..., Any] = code.load()
        self._collect()
        return self._function

    def expect(self, named: tuple[str, ...]) -> None:
        """Before a trial whose parameters name these paths."""
        if named != self._named:
            self._change_named(named)

    def __enter__(self) -> None:
        """What this thread opens inside the block is the experiment's doing."""
        self._recorder.program_started, self._recorder.thread.is_ours = math.inf, False

    def __exit__(self, *_: object) -> None:
        self._recorder.thread.is_ours = True

    def report(self, is_last: bool) -> tuple[bytes, News | None]:
        """After a trial: the id of its `Inputs`, and whatever the sweep has yet to learn."""
        if self._events or self._updated or os.fstat(self._journal.fileno()).st_size > self._taken:
            self._collect()
        if self._surveyed and (is_last or perf_counter() >= self._next_survey):
            self._survey_again()
        heads = self._recorded(self._lasting), self._recorded(self._own)
        if heads != self._last[0]:
            self._last = heads, self._record(heads, ()) if all(heads) else heads[0] or heads[1]
        if not any(self._news):
            return self._last[1], None
        news, self._news = self._news, News([], [], [])
        return self._last[1], news

    def _become_child(self) -> None:
        self._recorder.note = hooks.journal_writer(str(self._folder))

    def _change_named(self, named: tuple[str, ...]) -> None:
        if self._memory and self._memory.has_changed():
            for entry in sorted(self._own.entries, key=repr):
                self._lasting.add(entry)
        self._named, self._own = named, _Chain()
        self._memory = Memory(self._function, self._modules) if named else None
        self._surveyed = {path: self._survey(path) for path in named if path not in self._filled}
        for path, files in self._surveyed.items():
            is_folder = os.path.isdir(path)
            by_date = is_folder and sum(found[0] for found in files.values()) > MOST_BYTES_HASHED
            for file, found in files.items():
                self._own.add(Entry(file, file_digest(file, found, by_date), is_named=True))
            if path not in files:
                names = tuple(os.path.relpath(file, path) for file in files)
                self._own.add(Entry(path, names, True, EVERY_FILE))
            if not (is_folder or files):
                self._own.add(Entry(path, MISSING, is_named=True))

    def _survey(self, path: str) -> dict[str, Any]:
        files = [os.path.join(path, name) for name in files_under(path)] or [path]
        watched = (file for file in files if not file.startswith(self._own_files))
        return {file: found for file in watched if (found := stamp(file))}

    def _survey_again(self) -> None:
        """Native code may read named files at any time, and no hook sees that."""
        start, count = perf_counter(), 0
        for path, before in list(self._surveyed.items()):
            self._surveyed[path] = now = self._survey(path)
            count += len(now)
            if now and not before:  # a place for output
                self._filled.add(path)
                self._news.filled.append(path)
                del self._surveyed[path]
                continue
            for file in {file for file, _ in now.items() ^ before.items()} - self._written:
                self._own.add(Entry(file, CHANGED, is_named=True))
        pause = (perf_counter() - start) / _SURVEY_SHARE
        self._next_survey = perf_counter() + pause if count > _ALWAYS_SURVEYED else 0.0

    def _collect(self) -> None:
        events = []
        while self._events:  # the experiment's threads may be adding to it
            events.append((self._events.pop(), False))
        if lines := self._journal.read():
            self._taken += len(lines)
            *whole, self._unread = (self._unread + lines).split(b"\n")
            events += [(json.loads(line), True) for line in whole]
        for (action, path, found), _ in events:
            if action == WRITTEN:
                self._note_written(path)
            elif action == UPDATED:
                self._updated.setdefault(path, found and tuple(found))
        for path, found in self._updated.items():
            if path not in self._written and stamp(path) != found:
                self._note_written(path)
        for (action, path, found), by_child in sorted(events, key=repr):
            if action == LISTED or path not in self._written:
                # We cannot see what a child process has kept.
                is_own = not by_child and self._is_named(path)
                (self._own if is_own else self._lasting).add(self._entry(action, path, found))

    def _entry(self, action: str, path: str, found: Any) -> Entry:
        if action == LISTED:
            pattern, names = found
            kept = (name for name in names if os.path.join(path, name) not in self._written)
            return Entry(path, tuple(kept), pattern=pattern)
        by_date = bool(found) and found[0] > MOST_BYTES_HASHED and path not in self._named
        return Entry(path, file_digest(path, found, by_date))

    def _is_named(self, path: str) -> bool:
        return any(path == own or path.startswith(os.path.join(own, "")) for own in self._named)

    def _note_written(self, path: str) -> None:
        if path not in self._written:
            self._written.add(path)
            self._news.written.append(path)

    def _recorded(self, chain: _Chain) -> bytes:
        if chain.unrecorded:
            parents = (chain.head,) if chain.head else ()
            chain.head, chain.unrecorded = self._record(parents, tuple(chain.unrecorded)), []
        return chain.head

    def _record(self, parents: tuple[bytes, ...], entries: tuple[Entry, ...]) -> bytes:
        id = hashlib.blake2b(ascii((parents, entries, self._anchors)).encode(), digest_size=16)
        if id.digest() not in self._told:
            self._told.add(id.digest())
            self._news.inputs.append(Inputs(id.digest(), parents, entries, self._anchors))
        return id.digest()
