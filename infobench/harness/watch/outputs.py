"""In the sweep: the paths that its trials have written, kept in the store."""

import os
import sqlite3

from infobench.harness.watch.hooks import stamp
from infobench.harness.watch.records import News

# In place of the digest of the code that wrote a file.
_FILLED, _GROWN, _SCRATCH = "filled", "grown", "scratch"


class Outputs:
    """`written` holds the files of this code, and `ever` those of any.

    The second excuse only a file that is named and not opened. A file that was written once, such
    as a download, and has been edited since the last run left it, is an output no longer.
    """

    def __init__(self, connection: sqlite3.Connection, code: str) -> None:
        self._db, self._code = connection, code
        once = "SELECT path FROM outputs EXCEPT SELECT path FROM outputs WHERE code = ?"
        query = (
            f"SELECT DISTINCT path, left_as FROM outputs WHERE left_as != '' AND path IN ({once})"
        )
        left = self._db.execute(query, [f"{_SCRATCH} {code}"])
        edited = [(path,) for path, state in left.fetchall() if _state(path) not in (state, "")]
        self._db.executemany("DELETE FROM outputs WHERE path = ?", edited)
        self._db.execute("UPDATE outputs SET left_as = ''")  # in case this run is killed
        rows = self._db.execute("SELECT path, code FROM outputs").fetchall()
        self.written, self.filled, self.grown = (
            {os.fsdecode(path) for path, own in rows if own == kind}
            for kind in (code, _FILLED, _GROWN)
        )
        self.ever = {os.fsdecode(path) for path, _ in rows}

    def learn(self, news: News) -> None:
        self.ever.update(news.written)
        for known, paths, kind in (
            (set(), self.written.intersection(news.written), f"{_SCRATCH} {self._code}"),
            (self.written, news.written, self._code),
            (self.filled, news.filled, _FILLED),
            (self.grown, news.grown, _GROWN),
        ):
            known.update(paths)
            rows = ((os.fsencode(path), kind) for path in paths)
            self._db.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?, '')", rows)

    def seal(self) -> None:
        """When no trial is running any more."""
        rows = [(_state(path), path) for path in map(os.fsencode, self.ever)]
        with self._db:
            self._db.executemany("UPDATE outputs SET left_as = ? WHERE path = ?", rows)


def _state(path: bytes) -> str:
    found = stamp(os.fsdecode(path))
    return str(found[:2]) if found else ""
