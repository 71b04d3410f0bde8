"""In the sweep: which records of trials' inputs are still true of the files."""

import os
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any

from infobench.harness.watch.hooks import matches, stamp
from infobench.harness.watch.outputs import Outputs
from infobench.harness.watch.records import (
    ABSENT,
    CHANGED,
    EVERY_FILE,
    MISSING,
    Entry,
    Inputs,
    file_digest,
    files_under,
    method_of,
)

_UNKNOWN = "the record of their files was lost with a worker"


class Ledger:
    """Stored trials are held against the disk, and new ones against each other and those.

    Files that the trials write count for nothing.
    """

    def __init__(
        self,
        find: Callable[[bytes], Inputs | None],
        anchors: tuple[str, ...],
        own_files: tuple[str, ...],
        outputs: Outputs,
    ) -> None:
        self._find, self._anchors, self._own_files = find, anchors, own_files
        self._outputs = outputs
        self._agreed: dict[tuple[str, str | None, str], Any] = {}
        self._listings: dict[tuple[str, str], list[str]] = {}
        self._stored: dict[bytes, str] = {b"": ""}
        self._sound: dict[bytes, str] = {b"": ""}

    def change_since(self, id: bytes) -> str:
        """Why stored trials with these inputs no longer hold; "" if they do."""
        return self._first_cause(id, self._stored, self._against_disk)

    def conflict(self, id: bytes) -> str:
        """Why new trials cannot join the others; "" if they can. Later news may excuse them."""
        if id in self._sound:
            return ""
        found: dict[bytes, str] = {}
        cause = self._first_cause(id, ChainMap(found, self._sound), self._against_others)
        self._sound |= {id: "" for id, own in found.items() if not own}
        return cause

    def _first_cause(
        self,
        id: bytes,
        known: MutableMapping[bytes, str],
        check: Callable[[Entry, Inputs], Iterator[str]],
    ) -> str:
        waiting = [id]  # chains are too long to recurse along
        while waiting:
            if waiting[-1] in known:
                waiting.pop()
            elif (inputs := self._find(waiting[-1])) is None:
                known[waiting.pop()] = _UNKNOWN
            elif unjudged := [parent for parent in inputs.parents if parent not in known]:
                waiting += unjudged
            else:
                cause = next(filter(None, (known[parent] for parent in inputs.parents)), "")
                changed = (path for entry in inputs.entries for path in check(entry, inputs))
                if not cause and (path := next(changed, None)):
                    cause = f"{_shown(path)} has changed"
                known[waiting.pop()] = cause
        return known[id]

    def _against_others(self, entry: Entry, _: Inputs) -> Iterator[str]:
        entry = entry._replace(value=MISSING) if entry.value == ABSENT else entry
        first = self._agreed.setdefault(_subject(entry), entry.value)
        return self._differences(entry, entry.path, first)

    def _against_disk(self, entry: Entry, inputs: Inputs) -> Iterator[str]:
        """After a move or a copy the study may find the path as it was, or moved along with it."""
        moved = (
            os.path.normpath(os.path.join(new, os.path.relpath(entry.path, old)))
            for old, new in zip(inputs.anchors, self._anchors, strict=False)
            if old != new and os.path.splitdrive(old)[0] == os.path.splitdrive(entry.path)[0]
        )
        if entry.pattern is None and self._is_output(entry.path, entry):
            return
        for path in list(filter(os.path.exists, {entry.path, *moved})) or [entry.path]:
            if changed := next(self._differences(entry, path, self._now(entry, path)), None):
                yield changed
            if entry.value != ABSENT:
                self._agreed.setdefault(_subject(entry._replace(path=path)), entry.value)

    def _now(self, entry: Entry, path: str) -> Any:
        if entry.value == ABSENT:  # an empty file is a signal to the run, such as "pause"
            return CHANGED if (found := stamp(path)) and found[0] else ABSENT
        if entry.pattern is None:
            return file_digest(path, stamp(path), method_of(entry.value))
        if (path, entry.pattern) not in self._listings:
            self._listings[path, entry.pattern] = (
                list(files_under(path))
                if entry.pattern == EVERY_FILE
                else matches(path, entry.pattern)
            )
        return self._listings[path, entry.pattern]

    def _differences(self, entry: Entry, path: str, value: Any) -> Iterator[str]:
        if entry.pattern is None:
            if (value != entry.value or value == CHANGED) and not self._is_output(path, entry):
                yield path
            return
        for name in sorted({*value} ^ {*entry.value}):
            places = [os.path.join(folder, name) for folder in (path, entry.path)]
            if not any(self._is_output(place, entry) for place in places):
                yield places[0]

    def _is_output(self, path: str, entry: Entry) -> bool:
        outputs = self._outputs
        if path in outputs.written or path.startswith(self._own_files):
            return True
        if not (entry.is_named or entry.pattern):
            return False
        within = [str(folder) for folder in (Path(path), *Path(path).parents)]
        is_added = entry.pattern == EVERY_FILE and not outputs.grown.isdisjoint(within)
        return (
            path in outputs.ever
            or is_added
            or (entry.is_named and not outputs.filled.isdisjoint(within))
        )


def _subject(entry: Entry) -> tuple[str, str | None, str]:
    return entry.path, entry.pattern, method_of(entry.value) if entry.pattern is None else ""


def _shown(path: str) -> str:
    return (
        str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path
    )
