"""What a trial read, as it is stored, and the digests that tell one version from another."""

import ast
import hashlib
import os
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from infobench.harness.watch.hooks import stamp

MISSING, CHANGED, OWN = "missing", "changed during a trial", "as the trials wrote it"
ABSENT = "absent"  # as `exists` found it
MOST_FILES = 10**6  # in a folder that a parameter names
# More than this is known by its size and dates, and not read. A named file is always read.
MOST_BYTES_HASHED = 1 << 30
BY_BYTES, BY_DATE, AS_CODE = "bytes", "date", "code"
EVERY_FILE = ""  # the pattern of a named folder's listing


class Entry(NamedTuple):
    """A file and its digest; or, with a `pattern`, a folder and the names that match in it."""

    path: str
    value: Any
    is_named: bool = False  # by a parameter, whether or not it was opened
    pattern: str | None = None


class Inputs(NamedTuple):
    """These entries and those of its parents, so that trials share what they have in common.

    `anchors` are the folders from which the study may have found its paths.
    """

    id: bytes
    parents: tuple[bytes, ...]
    entries: tuple[Entry, ...]
    anchors: tuple[str, ...]


class News(NamedTuple):
    """What a worker has not told before.

    `filled` paths are named, and were empty or missing. `grown` ones are named folders that held
    files already, and to which the trials add.
    """

    inputs: list[Inputs]
    written: list[str]
    filled: list[str]
    grown: list[str]


def file_digest(path: str, found: Any, method: str) -> str:
    """Of the file that had the stamp `found`. The digest starts with its method."""
    if found is None:
        return MISSING
    if method == BY_DATE:
        return f"{method} {tuple(found)}"
    digest = _content_digest(path, tuple(found), method)
    return digest if stamp(path) == tuple(found) else CHANGED


def method_of(digest: str) -> str:
    return next((method for method in (BY_DATE, AS_CODE) if digest.startswith(method)), BY_BYTES)


@lru_cache(maxsize=1 << 16)
def _content_digest(path: str, _stamp: tuple[int, ...], method: str) -> str:
    try:
        if method == AS_CODE:
            return f"{method} {source_digest(Path(path).read_bytes())}"
        with open(path, "rb") as file:
            return f"{method} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    except OSError:
        return MISSING


@lru_cache(maxsize=1 << 10)
def source_digest(text: bytes, with_docstrings: bool = False) -> str:
    """Of what the code does: comments, layout and docstrings are left out, unless it reads them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError, ValueError:
        return hashlib.sha256(text).hexdigest()
    nodes = list(ast.walk(tree))
    if not (with_docstrings or any(name_of(node) in ("__doc__", "getdoc") for node in nodes)):
        for node in nodes:
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [line for line in body if not _does_nothing(line)]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()


def name_of(node: ast.AST) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))


def _does_nothing(line: ast.AST) -> bool:
    is_text = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
    return is_text or isinstance(line, ast.Pass)


def files_under(folder: str) -> Iterator[str]:
    """Their paths from the folder. Hidden ones and caches are passed over, and links followed."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        within = parent[len(folder) :].lstrip(os.sep)
        yield from (os.path.join(within, name) for name in sorted(files) if name[0] != ".")
