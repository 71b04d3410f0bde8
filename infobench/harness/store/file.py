"""The store's SQLite file: its lock, its tables, and the way up from earlier formats."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from infobench.harness.errors import SweepError, SweepStopped

FILE_NAME = "store.sqlite"
_LEASE_SECONDS = 10.0
_APPLICATION = int.from_bytes(b"infb")

# The default journal is kept: unlike the write-ahead log, it works on a network file system.
_FORMAT_1 = f"""
CREATE TABLE runs (id INTEGER PRIMARY KEY, provenance TEXT NOT NULL);
CREATE TABLE code (digest TEXT PRIMARY KEY, experiment TEXT NOT NULL, sources TEXT NOT NULL);
CREATE TABLE cells (
    id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, code TEXT NOT NULL REFERENCES code,
    seed TEXT NOT NULL, parameters TEXT NOT NULL);
CREATE TABLE trials (
    cell INTEGER REFERENCES cells, trial INTEGER, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL, message TEXT NOT NULL, measures TEXT NOT NULL, seconds REAL NOT NULL,
    PRIMARY KEY (cell, trial)) WITHOUT ROWID;
-- What was last asked for. Exports show these cells only.
CREATE TABLE sweeps (name TEXT PRIMARY KEY, run INTEGER NOT NULL, settings TEXT NOT NULL);
CREATE TABLE planned (
    sweep TEXT, position INTEGER, cell INTEGER NOT NULL REFERENCES cells, trials INTEGER NOT NULL,
    parameters TEXT NOT NULL, entropy BLOB NOT NULL, PRIMARY KEY (sweep, position)) WITHOUT ROWID;
CREATE TABLE plots (name TEXT PRIMARY KEY);
PRAGMA application_id = {_APPLICATION};
"""
_FORMAT_2 = """
-- The files behind a trial. `parents` are further rows of this table, their ids joined.
CREATE TABLE inputs (
    id BLOB PRIMARY KEY, parents BLOB NOT NULL, entries TEXT NOT NULL, anchors TEXT NOT NULL);
ALTER TABLE trials ADD COLUMN inputs BLOB NOT NULL DEFAULT x'';
-- Trials whose files have changed. They go back to `trials` if the change is undone.
CREATE TABLE set_aside (
    cell INTEGER REFERENCES cells, trial INTEGER, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL, message TEXT NOT NULL, measures TEXT NOT NULL, seconds REAL NOT NULL,
    inputs BLOB, PRIMARY KEY (cell, trial, inputs)) WITHOUT ROWID;
-- What trials have written, by which code, and its size and date when the last run ended.
CREATE TABLE outputs (
    path BLOB, code TEXT, left_as TEXT NOT NULL, PRIMARY KEY (path, code)) WITHOUT ROWID;
"""
# Each step only adds, so a reader takes any format as it is.
_STEPS = (_FORMAT_1, _FORMAT_2)
VERSION = len(_STEPS)


@contextmanager
def connect(folder: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    """One writer at a time. Its lock is freed however its process ends."""
    path = folder / FILE_NAME
    with ExitStack() as stack:
        if write:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                _lock(folder, stack)
            except OSError as error:
                raise SweepError(f"cannot write to the folder {folder}: {error.strerror}") from None
        elif not path.is_file():
            raise SweepError(f"{folder} holds no sweep: it has no {FILE_NAME}")
        try:
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=600)))
            _check_format(connection, path, write)
            yield connection
        except sqlite3.OperationalError as error:
            raise SweepStopped(f"cannot use {path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise SweepError(
                f"{path} is damaged ({error}); move it, or use another folder"
            ) from None


def _check_format(connection: sqlite3.Connection, path: Path, write: bool) -> None:
    application, version, tables = (
        connection.execute(query).fetchone()[0]
        for query in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "SELECT count(*) FROM sqlite_master",
        )
    )
    if application != _APPLICATION and (tables or not write):
        raise SweepError(f"{path} is not the store of a sweep")
    if version > VERSION:
        raise SweepError(f"{path} has format {version}, and this infobench reads up to {VERSION}")
    if write:
        upgrade(connection)


def upgrade(connection: sqlite3.Connection) -> None:
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if steps := "".join(_STEPS[version:]):
        connection.executescript(f"BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT;")


def _lock(folder: Path, stack: ExitStack) -> None:
    """Where a file system has no `flock`, a lease serves, which a killed run stops renewing."""
    path = folder / f"{FILE_NAME}.lock"
    try:
        try:
            stack.enter_context(FileLock(path, timeout=0, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            lease = SoftFileLease(
                f"{path}.lease", lease_duration=_LEASE_SECONDS, timeout=1.5 * _LEASE_SECONDS
            )
            stack.enter_context(lease)
    except Timeout:
        raise SweepError(f"another sweep is running in {folder}; wait for it") from None
