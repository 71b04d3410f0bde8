"""What a worker, and every Python process that its trials start, puts in place.

Imports come from the snapshot of the user's modules, and an audit hook notes each file that is
read, listed or written. Children load this file by its path, so it imports no other of ours.
"""

import genericpath
import glob
import json
import marshal
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import source_from_cache, spec_from_file_location
from typing import Any

READ, IMPORTED, UPDATED, WRITTEN, LISTED = "read", "imported", "updated", "written", "listed"
MISSED = "missed"  # asked for, and not opened
MADE = "made"  # read, and changed since the trial started a program
FOLDER_VARIABLE = "INFOBENCH_WORKER"  # names the folder with the two files below
SETTINGS, JOURNAL = "settings", "journal"

# What happened, to which path, and then the file's stamp, or a pattern and the names that match.
type Event = tuple[str, str, Any]

_CACHES = (".nbc", ".nbi", ".pyc")
# Their listings find modules, or match a pattern that has an event of its own.
_READ_AS_CODE = (
    "importlib",
    "_frozen_importlib",
    "_frozen_importlib_external",
    "linecache",
    "tokenize",
)
_OWN_LISTERS = ("importlib", "_frozen_importlib", "pkgutil", "glob")


class SnapshotFinder:
    """Serves imports from each module's path and text. Modules keep their own `__file__`.

    A child may be another program, with its own module of such a name. It `defers` to that.
    """

    def __init__(self, sources: Mapping[str, Any], defers: bool = False) -> None:
        self._sources, self._defers = sources, defers

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        origin, text = self._sources[name]
        if self._defers and (usual := PathFinder.find_spec(name, path)) and usual.origin != origin:
            return None
        loader: Any = _Loader(name, origin, text or b"")
        folders = {"submodule_search_locations": [origin]} if text is None else {}
        return spec_from_file_location(name, origin, loader=loader, **folders)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def path_stats(self, path: str) -> Any:
        raise OSError("no bytecode: it would be that of the file on disk")

    def get_data(self, path: str) -> bytes:
        return self._text if path == self.path else super().get_data(path)


def stamp(path: str) -> tuple[int, int, int] | None:
    """What changes whenever a file does; None if there is no ordinary file there."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    is_file = stat.S_ISREG(status.st_mode)
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_file else None


def matches(folder: str, pattern: str) -> list[str]:
    """Hidden files and caches aside, which editors and Python leave everywhere."""
    names = glob.glob(pattern, root_dir=folder, recursive=True)
    return sorted(name for name in names if "__pycache__" not in name)


def absolute(path: Any) -> str:
    """Links are kept, so that pointing one elsewhere is a change."""
    path = os.fsdecode(path)
    if ".." in path:
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return os.path.abspath(path)


def split_pattern(folder: str, pattern: str) -> tuple[str, str]:
    """The folder in which the wildcards begin, and the pattern from there on."""
    while os.sep in pattern and not glob.has_magic(head := pattern.partition(os.sep)[0]):
        folder, pattern = os.path.join(folder, head + os.sep), pattern[len(head) + 1 :]
    return absolute(folder), pattern


def _caller() -> str:
    """For a handler: the package whose code raised the event."""
    return str(sys._getframe(3).f_globals.get("__name__")).partition(".")[0]


def _noting_misses(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    @wraps(test)
    def watched(path: Any) -> bool:
        if not (found := test(path)):
            sys.audit("infobench.missed", path)
        return found

    return watched


class Recorder:
    """Passes each `Event` to `note`, except for paths that start with one of `ignored`."""

    def __init__(self, note: Callable[[Event], None], ignored: tuple[str, ...] = ()) -> None:
        self.note, self.ignored = note, ignored
        self.thread = thread = threading.local()  # `is_ours` hides what we open ourselves
        self.program_started = float("inf")
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "cpython.run_file": lambda path: self._file(IMPORTED, path),
            "infobench.missed": lambda path: self._file(MISSED, path),
            "ctypes.dlopen": lambda path: self._file(READ, path if os.sep in path else None),
            "import": lambda _, extension, *__: self._file(READ, extension),
            "sqlite3.connect": self._database,
            "os.remove": lambda path, within: self._file(WRITTEN, path, within),
            "os.rename": self._rename,
            "os.link": lambda _, path, __, within: self._file(WRITTEN, path, within),
            "os.symlink": lambda _, path, within: self._file(WRITTEN, path, within),
            "os.mkdir": lambda path, _, within: self._file(WRITTEN, path, within),
            "os.listdir": self._list,
            "os.scandir": self._list,
            "glob.glob/2": lambda pattern, _, folder, __: self._glob(folder or ".", pattern),
            "pathlib.Path.glob": self._glob,
            "subprocess.Popen": self._program,
            "os.system": lambda command: self._program(None, os.fsdecode(command).split(), None),
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not getattr(thread, "is_ours", False):
                thread.is_ours = True
                try:
                    with suppress(OSError, TypeError, ValueError):  # no path; the call will say so
                        handlers[event](*arguments)
                finally:
                    thread.is_ours = False

        sys.addaudithook(hook)
        for name in ("exists", "isfile"):  # which raise no event of their own
            watched = _noting_misses(getattr(os.path, name))
            for module in (os.path, genericpath):
                setattr(module, name, watched)

    def _open(self, path: Any, _mode: Any, flags: int) -> None:
        writes = flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        reads = IMPORTED if _caller() in _READ_AS_CODE else READ
        self._file(WRITTEN if writes else UPDATED if flags & os.O_RDWR else reads, path)

    def _database(self, path: Any) -> None:
        self._file(UPDATED, os.fsdecode(path).removeprefix("file:").partition("?")[0])

    def _rename(self, old: Any, new: Any, old_within: int, new_within: int) -> None:
        self._file(WRITTEN, old, old_within)
        self._file(WRITTEN, new, new_within)

    def _program(self, _: Any, words: Any, folder: Any, *__: Any) -> None:
        """Files on its command line may be its input or its output."""
        for word in map(os.fsdecode, words if isinstance(words, list | tuple) else [words]):
            if stamp(path := os.path.join(os.fsdecode(folder or "."), word)):
                self._file(IMPORTED if word.endswith(".py") else UPDATED, path)
        self.program_started = min(self.program_started, time.time_ns() - 10**7)  # a clock tick

    def _file(self, action: str, path: Any, within: int | None = -1) -> None:
        if path is None or within not in (-1, None):  # relative to a folder that we cannot name
            return
        path = absolute(path)
        if action == IMPORTED and path.endswith(".pyc"):
            path = source_from_cache(path)
        if path.startswith(self.ignored) or path.endswith(_CACHES) or "__pycache__" in path:
            return
        found = stamp(path)
        if found is None and os.path.exists(path):  # a folder, a pipe or a device
            return
        if action in (READ, UPDATED) and found and found[2] >= self.program_started:
            action = MADE
        self.note((action, path, None if action == WRITTEN else found))

    def _list(self, folder: Any) -> None:
        if _caller() not in _OWN_LISTERS:
            self._glob(folder or ".", "*")

    def _glob(self, folder: Any, pattern: Any) -> None:
        folder, pattern = split_pattern(os.fsdecode(folder), os.fsdecode(pattern))
        if not (os.path.join(folder, "").startswith(self.ignored) or pattern.endswith(_CACHES)):
            self.note((LISTED, folder, (pattern, tuple(matches(folder, pattern)))))


def journal_writer(folder: str) -> Callable[[Event], None]:
    """A child's way to note events. The worker reads them after each trial."""
    journal, noted = os.open(os.path.join(folder, JOURNAL), os.O_WRONLY | os.O_APPEND), set()

    def note(event: Event) -> None:
        if event not in noted:
            noted.add(event)
            os.write(journal, f"{json.dumps(event)}\n".encode())

    return note


def join_worker() -> None:
    """In a Python process that a trial has started."""
    with suppress(KeyError, OSError):  # it has outlived the worker, or belongs to none
        folder = os.environ[FOLDER_VARIABLE]
        with open(os.path.join(folder, SETTINGS), "rb") as file:
            sources, ignored = marshal.load(file)
        sys.meta_path.insert(0, SnapshotFinder(sources, defers=True))
        Recorder(journal_writer(folder), ignored)
