"""Every trial ever run in a folder, and which of them still hold."""

import json
import sqlite3
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

from infobench.harness.define.cells import Cell
from infobench.harness.define.plan import Plan
from infobench.harness.store.file import FILE_NAME, connect, upgrade
from infobench.harness.table import Table, build_table, chunks
from infobench.harness.trial import Result, Task
from infobench.harness.watch.ledger import Ledger
from infobench.harness.watch.outputs import Outputs
from infobench.harness.watch.records import Entry, Inputs, News

_PAGE = 1000
_ID_BYTES = 16
_FINISHED = "FROM trials t WHERE t.cell = p.cell AND t.trial < p.trials AND t.status != 'failed'"
_SAME = "t.cell = s.cell AND t.trial = s.trial"
_UNTRIED, _FAILED, _DONE = range(3)
_STATES = f"""
    SELECT trial,
        CASE WHEN status != 'failed' THEN {_DONE}
        WHEN seconds > 0 THEN {_FAILED} ELSE {_UNTRIED} END
    FROM trials WHERE cell = ? AND trial < ?"""


class Version(NamedTuple):
    """A version of the code, with the seed that it last ran under."""

    code: str
    seed: int
    date: str
    trials: int


@contextmanager
def open_store(folder: Path, *, write: bool) -> Iterator[Store]:
    with connect(folder, write=write) as connection:
        yield Store(connection)


@contextmanager
def scratch_store(folder: Path) -> Iterator[Store]:
    """A copy of the folder's store, or an empty one, that is thrown away."""
    with closing(sqlite3.connect("")) as copy:
        if (folder / FILE_NAME).is_file():
            with connect(folder, write=False) as connection:
                connection.backup(copy)
        upgrade(copy)
        yield Store(copy)


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._run: int | None = None

    def begin(self, plans: Sequence[Plan], provenance: Mapping[str, str]) -> Counter[str]:
        """Record a run, and make these plans the ones that are run and exported.

        Returns how many of the trials that were exported no longer are, by cause.
        """
        dropped: Counter[str] = Counter()
        with self._db:
            record = json.dumps(provenance)
            self._run = self._db.execute("INSERT INTO runs VALUES (NULL, ?)", [record]).lastrowid
            for plan in plans:
                settings = json.dumps(plan.settings)
                earlier = self._one("SELECT max(settings) FROM sweeps WHERE name = ?", plan.name)
                if earlier != settings:
                    dropped += self._replan(plan, json.loads(earlier or "{}"))
                self._db.execute(
                    "REPLACE INTO sweeps VALUES (?, ?, ?)", [plan.name, self._run, settings]
                )
            stale = self.set_stale_aside(plans)  # in the same transaction
        for plan in plans:
            if plan.cells.solve and stale:  # its probes were chosen by trials that no longer hold
                self.select(plan, plan.cells)
        return dropped + stale

    def set_stale_aside(self, plans: Sequence[Plan]) -> Counter[str]:
        """Set aside the trials whose files have changed, and take back those that hold again."""
        job = plans[0].job
        self.outputs = Outputs(self._db, plans[0].code_digest)
        own_files = (*job.outputs, *job.code.files)
        self.ledger = Ledger(self._inputs, job.anchors, own_files, self.outputs)
        self._db.create_function("change", 1, self.ledger.change_since)
        return self._set_aside(plans)

    def _set_aside(self, plans: Sequence[Plan], start: int = 0) -> Counter[str]:
        dropped: Counter[str] = Counter()
        cells = f"SELECT cell FROM planned WHERE sweep = :name AND position >= {start}"
        planned = f"cell IN ({cells}) AND inputs != x''"
        stale = f"FROM trials WHERE {planned} AND status != 'failed' AND change(inputs) != ''"
        with self._db:
            for name in ({"name": plan.name} for plan in plans):
                for table in ("trials", "set_aside"):  # files are read here, where Ctrl-C works
                    query = f"SELECT DISTINCT inputs FROM {table} WHERE {planned}"
                    for (id,) in self._db.execute(query, name).fetchall():
                        self.ledger.change_since(id)
                query = f"SELECT change(inputs), count(*) {stale} GROUP BY 1"
                dropped.update(dict(self._db.execute(query, name).fetchall()))
                for statement in (
                    f"REPLACE INTO set_aside SELECT * {stale}",
                    f"DELETE {stale}",
                    f"""REPLACE INTO trials SELECT * FROM set_aside s WHERE {planned}
                    AND NOT EXISTS (SELECT 1 FROM trials t WHERE {_SAME} AND status != 'failed')
                    AND change(inputs) = ''""",
                    f"""DELETE FROM set_aside AS s WHERE {planned}
                    AND EXISTS (SELECT 1 FROM trials t WHERE {_SAME} AND t.inputs = s.inputs)""",
                ):
                    self._db.execute(statement, name)
        return dropped

    def _inputs(self, id: bytes) -> Inputs | None:
        query = "SELECT parents, entries, anchors FROM inputs WHERE id = ?"
        for parents, entries, anchors in self._db.execute(query, [id]).fetchall():
            ids = tuple(map(bytes, batched(parents, _ID_BYTES, strict=True)))
            read = tuple(Entry(*entry) for entry in json.loads(entries))
            return Inputs(id, ids, read, tuple(json.loads(anchors)))
        return None

    def learn(self, reports: Iterable[News]) -> None:
        """Keep what workers tell of files. `add` commits it, with the trials that it is about."""
        for news in reports:
            self.outputs.learn(news)
            self._db.executemany(
                "INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?)",
                (
                    (id, b"".join(parents), json.dumps(entries), json.dumps(anchors))
                    for id, parents, entries, anchors in news.inputs
                ),
            )

    def _replan(self, plan: Plan, earlier: Mapping[str, Any]) -> Counter[str]:
        finished = f"SELECT cell, (SELECT count(*) {_FINISHED}) FROM planned p WHERE sweep = ?"
        before = Counter(dict(self._db.execute(finished, [plan.name]).fetchall()))
        self._select(plan, plan.cells)
        # A search that starts over may come back to any of its probes.
        may_return = plan.cells.solve and all(
            earlier.get(k) == plan.settings[k] for k in ("code", "seed")
        )
        if not before.total() or may_return:
            return Counter()
        lost = (before - Counter(dict(self._db.execute(finished, [plan.name]).fetchall()))).total()
        return Counter({plan.change_from(earlier): lost})

    def select(self, plan: Plan, cells: Iterable[Cell]) -> None:
        """Make these the plan's cells."""
        with self._db:
            self._select(plan, cells)

    def extend(self, plan: Plan, cells: Iterable[Cell]) -> None:
        """Add to the plan's cells, during its run."""
        start = self._one("SELECT count(*) FROM planned WHERE sweep = ?", plan.name)
        with self._db:
            self._append(plan, cells, start)
            self._set_aside([plan], start)

    def _select(self, plan: Plan, cells: Iterable[Cell]) -> None:
        code = plan.job.code
        texts = {name: (s.text or b"").decode(errors="replace") for name, s in code.sources.items()}
        self._db.execute(
            "REPLACE INTO code VALUES (?, ?, ?)", [plan.code_digest, code.name, json.dumps(texts)]
        )
        self._db.execute("DELETE FROM planned WHERE sweep = ?", [plan.name])
        self._append(plan, cells, 0)

    def _append(self, plan: Plan, added: Iterable[Cell], start: int) -> None:
        seed = str(plan.cells.seed)
        for chunk in chunks(enumerate(added, start)):
            cells = [(i, cell, plan.key(cell), json.dumps(cell.parameters)) for i, cell in chunk]
            self._db.executemany(
                # A grid that gains a parameter spells out what its old cells had by default.
                """INSERT INTO cells VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
                SET parameters = excluded.parameters
                WHERE length(excluded.parameters) > length(parameters)""",
                ((key, plan.code_digest, seed, text) for _, _, key, text in cells),
            )
            self._db.executemany(
                "INSERT INTO planned SELECT ?, ?, id, ?, ?, ? FROM cells WHERE key = ?",
                ((plan.name, i, c.trials, text, c.entropy, key) for i, c, key, text in cells),
            )

    def cells(self, name: str) -> Iterator[Cell]:
        query = "SELECT trials, entropy, parameters FROM planned WHERE sweep = ? ORDER BY position"
        for trials, entropy, parameters in _decoded(self._db.execute(query, [name])):
            yield Cell(parameters, trials, entropy)

    def count(self, name: str, start: int = 0) -> tuple[int, int]:
        """The trials of a sweep's cells from `start` on: those finished, and those planned."""
        query = f"SELECT sum((SELECT count(*) {_FINISHED})), sum(trials) FROM planned p"
        return self._db.execute(
            f"{query} WHERE sweep = ? AND position >= ?", [name, start]
        ).fetchone()

    def unfinished(self, name: str) -> list[int]:
        """How many trials each of a sweep's cells has yet to run."""
        query = f"SELECT trials - (SELECT count(*) {_FINISHED}) FROM planned p WHERE sweep = ?"
        return [count for (count,) in self._db.execute(f"{query} ORDER BY position", [name])]

    def pending(self, name: str, start: int = 0) -> Iterator[Task]:
        """The trials that are missing or have failed. No query stays open between them."""
        query = f"""
            SELECT position, cell, trials, parameters, entropy FROM planned p
            WHERE sweep = ? AND position > ? AND (SELECT count(*) {_FINISHED}) < trials
            ORDER BY position LIMIT {_PAGE}"""
        last = start - 1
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

    def returned(self, name: str) -> Generator[dict[str, Any]]:
        """What each of a sweep's trials returned, of those that ran to their end."""
        query = """
            SELECT measures FROM planned p CROSS JOIN trials t ON t.cell = p.cell
            WHERE sweep = ? AND t.trial < p.trials AND status = 'ok'"""
        with closing(self._db.execute(query, [name])) as rows:
            yield from (values for (values,) in _decoded(rows))

    def add(self, results: Iterable[tuple[Task, Result]]) -> None:
        rows = (
            (*task[:2], self._run, r.status, r.message, json.dumps(r.values), r.seconds, r.inputs)
            for task, r in results
        )
        with self._db:
            self._db.executemany("REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def sweeps(self) -> dict[str, dict[str, Any]]:
        """The settings of the sweeps of the last run, by name. Controls are left out."""
        query = "SELECT name, settings FROM sweeps WHERE run = (SELECT max(id) FROM runs)"
        found = {n: json.loads(text) for n, text in self._db.execute(query + " ORDER BY rowid")}
        return {name: own for name, own in found.items() if own.get("control") is None}

    def provenance(self) -> dict[str, str]:
        return json.loads(self._one("SELECT provenance FROM runs ORDER BY id DESC LIMIT 1"))

    def seconds(self, name: str) -> float:
        """The time that a sweep's trials took, added up."""
        query = f"SELECT total((SELECT total(seconds) {_FINISHED})) FROM planned p WHERE sweep = ?"
        return self._one(query, name)

    def table(self, name: str) -> Table:
        return self._table("SELECT * FROM planned WHERE sweep = ?", [name])

    def versions(self) -> list[Version]:
        """The versions of the code that have trials here, in the order of their first runs."""
        query = """
            SELECT code, seed, max(run), count(*) FROM cells JOIN trials ON cell = id
            GROUP BY code, seed ORDER BY min(id)"""
        found: dict[str, list[tuple[int, Version]]] = {}
        for code, seed, run, trials in self._db.execute(query).fetchall():
            date = json.loads(self._one("SELECT provenance FROM runs WHERE id = ?", run))["Date"]
            found.setdefault(code, []).append((run, Version(code, int(seed), date, trials)))
        return [max(seeds)[1] for seeds in found.values()]

    def table_of(self, version: Version) -> Table:
        cells = """
            SELECT row_number() OVER (ORDER BY id) - 1 AS position, id AS cell, parameters,
                max(trial) + 1 AS trials
            FROM cells JOIN trials ON trials.cell = id WHERE code = ? AND seed = ? GROUP BY id"""
        return self._table(cells, [version.code, str(version.seed)])

    def _table(self, cells: str, arguments: list[str]) -> Table:
        with self._db:
            self._db.execute("BEGIN")  # one snapshot, even while a sweep is writing
            planned, parameters, rows = (
                self._db.execute(f"WITH p AS ({cells}) {query}", arguments)
                for query in (
                    "SELECT trials FROM p ORDER BY position",
                    "SELECT parameters FROM p ORDER BY position",
                    """SELECT position, trial, status, message, measures
                    FROM p CROSS JOIN trials t ON t.cell = p.cell AND t.trial < p.trials
                    ORDER BY position, trial""",
                )
            )
            counts = [count for (count,) in planned]
            return build_table((row[0] for row in _decoded(parameters)), _decoded(rows), counts)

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
