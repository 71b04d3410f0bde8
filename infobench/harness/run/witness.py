"""In a worker: the record of the files behind each trial's values."""

import hashlib
import json
import marshal
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

lazy import psutil

from infobench.harness.define.experiment import Code
from infobench.harness.watch import hooks
from infobench.harness.watch.hooks import (
    IMPORTED,
    LISTED,
    MADE,
    MISSED,
    UPDATED,
    WRITTEN,
    Event,
    stamp,
)
from infobench.harness.watch.libraries import unwatched_folders
from infobench.harness.watch.records import (
    ABSENT,
    AS_CODE,
    BY_BYTES,
    BY_DATE,
    CHANGED,
    MOST_BYTES_HASHED,
    OWN,
    Entry,
    Inputs,
    News,
    file_digest,
)
from infobench.harness.watch.retention import Memory
from infobench.harness.watch.surveys import Survey

_STARTUP = str(Path(hooks.__file__).with_name("startup"))


class _Chain:
    """Entries and other records, which only grow. Each is recorded once."""

    def __init__(self) -> None:
        self.held: set[Entry | bytes] = set()
        self.unrecorded: list[Entry | bytes] = []
        self.head = b""

    def add(self, part: Entry | bytes) -> None:
        if part and part not in self.held:
            self.held.add(part)
            self.unrecorded.append(part)


class Witness:
    """A trial depends on all that its process has read, since the experiment may have cached it.

    The exception is what earlier cells' parameters named, if the experiment has kept nothing
    since then. Without it, an edit to one of many files would cost the trials of all later ones.

    Python's own writes are seen. Other changes are taken for the trial's only if they come with
    its first use of a path; later ones are edits from outside.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._events = folder, set[Event]()
        self._journal = (folder / hooks.JOURNAL).open("ab+", buffering=0)
        self._taken, self._unread = 0, b""
        self._lasting, self._own = _Chain(), _Chain()
        self._named: tuple[str, ...] = ()
        self._memory: Memory | None = None
        self._surveys: dict[str, tuple[Survey, bytes]] = {}  # of named paths, with their records
        self._unchecked: set[Survey] = set()
        self._read: set[str] = set()
        self._held: dict[str, Any] = {}  # the stamps of files that stay open between trials
        self._listed: dict[tuple[str, str], set[str]] = {}
        self._written: set[str] = set()
        self._rewritten: set[str] = set()
        self._told: set[bytes] = set()
        self._news = News([], [], [], [])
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
        self.expect(())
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
        if named == self._named:
            return
        memory = Memory(self._function, self._modules)
        if self._named and not (self._memory and memory.is_as(self._memory)):
            self._lasting.add(self._recorded(self._own))
        self._named, self._own, self._memory = named, _Chain(), memory
        for path in named:
            if path not in self._surveys:
                survey = Survey(path, self._own_files)
                self._surveys[path] = survey, self._record((), tuple(survey.entries()))
            self._own.add(self._surveys[path][1])

    def __enter__(self) -> None:
        """What this thread opens inside the block is the experiment's doing."""
        self._recorder.program_started, self._recorder.thread.is_ours = math.inf, False

    def __exit__(self, *_: object) -> None:
        self._recorder.thread.is_ours = True

    def report(self, is_last: bool) -> tuple[bytes, News | None]:
        """After a trial: the id of its `Inputs`, and whatever the sweep has yet to learn."""
        if self._events or os.fstat(self._journal.fileno()).st_size > self._taken:
            self._collect()
        for path, found in self._held.items():
            if path not in self._written and stamp(path) != found:
                self._lasting.add(Entry(path, CHANGED))
        if self._named or self._unchecked:
            self._check_named(is_last)
        heads = self._recorded(self._lasting), self._recorded(self._own)
        if heads != self._last[0]:
            self._last = heads, self._record(heads, ()) if all(heads) else heads[0] or heads[1]
        if not any(self._news):
            return self._last[1], None
        news, self._news = self._news, News([], [], [], [])
        return self._last[1], news

    def _become_child(self) -> None:
        self._recorder.note = hooks.journal_writer(str(self._folder))

    def _check_named(self, is_last: bool) -> None:
        """Native code may read named files at any time, and no hook sees that."""
        self._unchecked.update(self._surveys[path][0] for path in self._named)
        for survey in [survey for survey in self._unchecked if is_last or survey.is_due]:
            self._unchecked.remove(survey)
            made, changed = survey.look_again(self._written, self._news)
            for file in made:
                self._note_written(file)
            for file in changed:
                self._lasting.add(Entry(file, CHANGED, is_named=True))

    def _collect(self) -> None:
        events = []
        while self._events:  # the experiment's threads may be adding to it
            events.append((self._events.pop(), False))
        if lines := self._journal.read():
            self._taken += len(lines)
            *whole, self._unread = (self._unread + lines).split(b"\n")
            for action, path, found in map(json.loads, whole):
                events.append(((action, path, found and tuple(found)), True))
        events.sort(key=lambda pair: (pair[0][0] != WRITTEN, repr(pair)))
        for path in {event[1] for event, _ in events if self._is_a_write(*event)}:
            self._note_written(path)
        first_read = {}
        for (action, path, found), by_child in events:
            # We cannot see what a child process has kept.
            chain = self._own if not by_child and self._is_named(path) else self._lasting
            for entry in self._entries(action, path, found):
                chain.add(entry)
                if entry.pattern is None and path not in self._read:
                    first_read[path] = found
        if first_read:
            self._read.update(first_read)
            still_open = {file.path for file in psutil.Process().open_files()}
            self._held |= {p: s for p, s in first_read.items() if os.path.realpath(p) in still_open}

    def _is_a_write(self, action: str, path: str, found: Any) -> bool:
        if action in (WRITTEN, LISTED):
            return action == WRITTEN
        if path not in self._written and (path in self._read or path in self._named):
            return False
        now = stamp(path)
        came_or_went = (now is None) != (found is None)
        in_own_folder = not self._written.isdisjoint(map(str, Path(path).parents))
        return (
            action == MADE or came_or_went or in_own_folder or (action == UPDATED and now != found)
        )

    def _entries(self, action: str, path: str, found: Any) -> Iterator[Entry]:
        if action == LISTED:
            if path not in self._written:
                yield from self._listing(path, *found)
        elif path in self._written:
            if action != WRITTEN and stamp(path):
                yield Entry(path, OWN)
        elif action == MISSED:
            yield Entry(path, ABSENT)
        else:
            is_large = found and found[0] > MOST_BYTES_HASHED and path not in self._named
            is_code = action == IMPORTED and path.endswith(".py")
            method = BY_DATE if is_large else AS_CODE if is_code else BY_BYTES
            yield Entry(path, file_digest(path, found, method))

    def _listing(self, folder: str, pattern: str, names: Iterable[str]) -> Iterator[Entry]:
        """The first one whole, and then its changes: the folder may gain a file in each trial."""
        earlier = self._listed.get((folder, pattern))
        now = self._listed[folder, pattern] = set(names)
        if earlier is None:
            self._lasting.add(Entry(folder, tuple(sorted(now)), pattern=pattern))
            return
        for file in (os.path.join(folder, name) for name in sorted(now ^ earlier)):
            if file not in self._written:
                yield Entry(os.path.normpath(file), CHANGED, is_named=True)

    def _is_named(self, path: str) -> bool:
        return any(path == own or path.startswith(os.path.join(own, "")) for own in self._named)

    def _note_written(self, path: str) -> None:
        """The sweep hears of the second time too, which shows a scratch file."""
        if path not in self._rewritten:
            (self._rewritten if path in self._written else self._written).add(path)
            self._news.written.append(path)

    def _recorded(self, chain: _Chain) -> bytes:
        if chain.unrecorded:
            parents = [chain.head, *(part for part in chain.unrecorded if type(part) is bytes)]
            entries = tuple(part for part in chain.unrecorded if type(part) is Entry)
            chain.head, chain.unrecorded = self._record(tuple(filter(None, parents)), entries), []
        return chain.head

    def _record(self, parents: tuple[bytes, ...], entries: tuple[Entry, ...]) -> bytes:
        id = hashlib.blake2b(ascii((parents, entries, self._anchors)).encode(), digest_size=16)
        if id.digest() not in self._told:
            self._told.add(id.digest())
            self._news.inputs.append(Inputs(id.digest(), parents, entries, self._anchors))
        return id.digest()
