"""The SQLite file that keeps every trial ever run in a folder."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from infobench.harness.errors import SweepError, SweepStopped
from infobench.harness.plan import Plan
from infobench.harness.table import Table, build_table, chunks
from infobench.harness.trial import Result
from infobench.harness.worker import Task

FILE_NAME = "store.sqlite"
VERSION = 1
_APPLICATION = int.from_bytes(b"infb")
_PAGE = 1000

# The default journal is kept: unlike the write-ahead log, it works on a network file system.
_SCHEMA = f"""
BEGIN;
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
PRAGMA user_version = {VERSION};
COMMIT;
"""
_FINISHED = "FROM trials t WHERE t.cell = p.cell AND t.trial < p.trials AND t.status != 'failed'"
_UNTRIED, _FAILED, _DONE = range(3)
_STATES = f"""
    SELECT trial,
        CASE WHEN status != 'failed' THEN {_DONE}
        WHEN seconds > 0 THEN {_FAILED} ELSE {_UNTRIED} END
    FROM trials WHERE cell = ? AND trial < ?"""


@contextmanager
def open_store(folder: Path, *, write: bool) -> Iterator[Store]:
    """One writer at a time. The system frees its lock however its process ends."""
    path = folder / FILE_NAME
    with ExitStack() as stack:
        if write:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / f"{FILE_NAME}.lock", timeout=0))
            except Timeout:
                raise SweepError(f"another sweep is running in {folder}; wait for it") from None
            except OSError as error:
                raise SweepError(f"cannot write to the folder {folder}: {error.strerror}") from None
        elif not path.is_file():
            raise SweepError(f"{folder} holds no sweep: it has no {FILE_NAME}")
        try:
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=600)))
            _check_format(connection, path, write)
            yield Store(connection)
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
    if write and not tables:
        connection.executescript(_SCHEMA)
    elif application != _APPLICATION:
        raise SweepError(f"{path} is not the store of a sweep")
    elif version != VERSION:
        raise SweepError(f"{path} has format {version}, and this infobench reads format {VERSION}")


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._run: int | None = None

    def begin(self, plans: Iterable[Plan], provenance: Mapping[str, str]) -> None:
        """Record a run, and make these plans the ones that are run and exported."""
        with self._db:
            record = json.dumps(provenance)
            self._run = self._db.execute("INSERT INTO runs VALUES (NULL, ?)", [record]).lastrowid
            for plan in plans:
                settings = json.dumps(plan.settings)
                same = "SELECT count(*) FROM sweeps WHERE name = ? AND settings = ?"
                if not self._one(same, plan.name, settings):
                    self._select(plan)
                self._db.execute(
                    "REPLACE INTO sweeps VALUES (?, ?, ?)", [plan.name, self._run, settings]
                )

    def _select(self, plan: Plan) -> None:
        code, seed = plan.job.code, str(plan.cells.seed)
        texts = {name: (s.text or b"").decode(errors="replace") for name, s in code.sources.items()}
        self._db.execute(
            "REPLACE INTO code VALUES (?, ?, ?)", [plan.code_digest, code.name, json.dumps(texts)]
        )
        self._db.execute("DELETE FROM planned WHERE sweep = ?", [plan.name])
        for chunk in chunks(enumerate(plan.cells)):
            cells = [(i, cell, plan.key(cell), json.dumps(cell.parameters)) for i, cell in chunk]
            self._db.executemany(
                "INSERT OR IGNORE INTO cells VALUES (NULL, ?, ?, ?, ?)",
                ((key, plan.code_digest, seed, text) for _, _, key, text in cells),
            )
            self._db.executemany(
                "INSERT INTO planned SELECT ?, ?, id, ?, ?, ? FROM cells WHERE key = ?",
                ((plan.name, i, c.trials, text, c.entropy, key) for i, c, key, text in cells),
            )

    def count(self, name: str) -> tuple[int, int]:
        """A sweep's trials: how many are finished, and how many are planned."""
        query = f"SELECT sum((SELECT count(*) {_FINISHED})), sum(trials) FROM planned p"
        return self._db.execute(f"{query} WHERE sweep = ?", [name]).fetchone()

    def finished_in(self, key: bytes, trials: int) -> int:
        cell = "(SELECT id AS cell, ? AS trials FROM cells WHERE key = ?) p"
        return self._one(f"SELECT sum((SELECT count(*) {_FINISHED})) FROM {cell}", trials, key) or 0

    def pending(self, name: str) -> Iterator[Task]:
        """The trials that are missing or have failed. No query stays open between them."""
        query = f"""
            SELECT position, cell, trials, parameters, entropy FROM planned p
            WHERE sweep = ? AND position > ? AND (SELECT count(*) {_FINISHED}) < trials
            ORDER BY position LIMIT {_PAGE}"""
        last = -1
        while page := self._db.execute(query, [name, last]).fetchall():
            last = page[-1][0]
            for _, cell, trials, text, entropy in page:
                parameters, states = json.loads(text), bytearray(trials)
                for trial, state in self._db.execute(_STATES, [cell, trials]):
                    states[trial] = state
                # Untried ones first, or the same crashes would make every run give up on them.
                for wanted in (_UNTRIED, _FAILED):
                    trial = -1
                    while (trial := states.find(wanted, trial + 1)) >= 0:
                        yield Task(cell, trial, parameters, entropy)

    def add(self, results: Iterable[tuple[Task, Result]]) -> None:
        rows = (
            (task.cell, task.trial, self._run, r.status, r.message, json.dumps(r.values), r.seconds)
            for task, r in results
        )
        with self._db:
            self._db.executemany("REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def sweeps(self) -> dict[str, dict[str, Any]]:
        """The settings of the sweeps of the last run, by name."""
        query = "SELECT name, settings FROM sweeps WHERE run = (SELECT max(id) FROM runs)"
        return {
            name: json.loads(text) for name, text in self._db.execute(query + " ORDER BY rowid")
        }

    def provenance(self) -> dict[str, str]:
        return json.loads(self._one("SELECT provenance FROM runs ORDER BY id DESC LIMIT 1"))

    def seconds(self, name: str) -> float:
        """The time that a sweep's trials took, added up."""
        query = f"SELECT total((SELECT total(seconds) {_FINISHED})) FROM planned p WHERE sweep = ?"
        return self._one(query, name)

    def table(self, name: str) -> Table:
        with self._db:
            self._db.execute("BEGIN")  # one snapshot, even while a sweep is writing
            planned = self._one("SELECT sum(trials) FROM planned WHERE sweep = ?", name)
            cells = self._db.execute(
                "SELECT parameters FROM planned WHERE sweep = ? ORDER BY position", [name]
            )
            rows = self._db.execute(
                """SELECT position, trial, status, message, measures
                FROM planned p CROSS JOIN trials t ON t.cell = p.cell AND t.trial < p.trials
                WHERE sweep = ? ORDER BY position, trial""",
                [name],
            )
            return build_table((row[0] for row in _decoded(cells)), _decoded(rows), planned=planned)

    def replace_plots(self, names: Iterable[str]) -> set[str]:
        """Record the plots that are now exported, and return those that no longer are."""
        current = set(names)
        with self._db:
            earlier = {name for (name,) in self._db.execute("SELECT name FROM plots")}
            self._db.execute("DELETE FROM plots")
            self._db.executemany("INSERT INTO plots VALUES (?)", ([name] for name in current))
        return earlier - current

    def _one(self, query: str, *arguments: Any) -> Any:
        return self._db.execute(query, arguments).fetchone()[0]


def _decoded(rows: sqlite3.Cursor) -> Iterator[Any]:
    """The rows with their last column parsed, a page to a call of the parser."""
    while page := rows.fetchmany(_PAGE):
        parsed = json.loads(f"[{','.join(row[-1] for row in page)}]")
        yield from ((*row[:-1], value) for row, value in zip(page, parsed, strict=True))
