"""In a worker: the files at a path that a parameter names, and how they change."""

import glob
import os
from collections.abc import Iterator, Set
from time import perf_counter
from typing import Any

from infobench.harness.watch.hooks import matches, split_pattern, stamp
from infobench.harness.watch.records import (
    BY_BYTES,
    BY_DATE,
    EVERY_FILE,
    MISSING,
    MOST_BYTES_HASHED,
    Entry,
    News,
    file_digest,
    files_under,
)

# A large folder is looked over again as often as takes this share of the time.
_SHARE, _SMALL = 0.1, 100


class Survey:
    """The path is a file, a folder, a pattern with wildcards, or nothing yet."""

    def __init__(self, path: str, ignored: tuple[str, ...]) -> None:
        is_pattern = glob.has_magic(path) and not os.path.exists(path)
        self._root, self._pattern = split_pattern(".", path) if is_pattern else (path, EVERY_FILE)
        self._ignored, self._due = ignored, 0.0
        self._files = self._look()
        self._is_first_look, self._is_filled, self._grows = True, False, False

    @property
    def is_due(self) -> bool:
        return perf_counter() >= self._due

    def entries(self) -> Iterator[Entry]:
        is_one = self._root in self._files
        is_large = not is_one and sum(size for size, *_ in self._files.values()) > MOST_BYTES_HASHED
        for file, found in self._files.items():
            yield Entry(file, file_digest(file, found, BY_DATE if is_large else BY_BYTES), True)
        if not is_one:
            yield Entry(self._root, tuple(self._names()), True, self._pattern)
        if not os.path.exists(self._root):
            yield Entry(self._root, MISSING, True)

    def look_again(self, written: Set[str], news: News) -> tuple[set[str], set[str]]:
        """The files that the trials have made, and those that something else has changed."""
        if self._is_filled:
            return set(), set()
        start, before, self._files = perf_counter(), self._files, self._look()
        if len(self._files) > _SMALL:
            self._due = perf_counter() + (perf_counter() - start) / _SHARE
        is_first, self._is_first_look = self._is_first_look, False
        new = self._files.keys() - before.keys()
        if new and self._pattern == EVERY_FILE and not self._grows:
            self._is_filled = not before
            self._grows = is_first or not new.isdisjoint(written)
            if self._is_filled or self._grows:
                (news.filled if self._is_filled else news.grown).append(self._root)
        made = new if self._grows or self._is_filled else set()
        return made, {file for file, _ in self._files.items() ^ before.items()} - made - written

    def _names(self) -> list[str]:
        root, pattern = self._root, self._pattern
        return list(files_under(root)) if pattern == EVERY_FILE else matches(root, pattern)

    def _look(self) -> dict[str, Any]:
        files = [os.path.join(self._root, name) for name in self._names()] or [self._root]
        watched = (file for file in files if not file.startswith(self._ignored))
        return {file: found for file in watched if (found := stamp(file))}
