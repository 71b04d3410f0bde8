"""Finds the pytest-benchmark tests of a repository, and gives them to any of its commits."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from infobench.bench.layout import Layout, with_fixture
from infobench.bench.repository import BenchError, Commit, copy_files, export, lend_history, resolve
from infobench.bench.trees import CannotRun, Tree

# Each benchmark's `seconds` and further figures.
type Results = dict[str, dict[str, Any]]
type Progress = Callable[[str], None]

TIMEOUT_SECONDS = 600
_NOTHING_SELECTED, _BAD_USAGE = 5, 4  # pytest's exit statuses


class NothingSelected(BenchError):
    def __init__(self, marks: str = "") -> None:
        super().__init__("no benchmark matches" + f" among those marked {marks!r}" * bool(marks))


@dataclass(frozen=True)
class Selection:
    """`paths` start at the repository's root. `set` is a key of the project's `BENCH_SETS`."""

    paths: tuple[str, ...] = ()
    keyword: str | None = None
    set: str = "default"
    options: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        return [*(["-k", self.keyword] if self.keyword else []), *self.options]


def file_of(node_id: str) -> str:
    return node_id.partition("::")[0]


def short_name(node_id: str) -> str:
    return node_id.split("::", 1)[-1].removeprefix("test_")


def names_of(node_ids: Collection[str]) -> dict[str, str]:
    """Short names, but whole ids where two files use the same."""
    uses = Counter(map(short_name, set(node_ids)))
    return {id: short_name(id) if uses[short_name(id)] == 1 else id for id in node_ids}


class Suite:
    """The working tree's benchmarks. Every commit runs these, so that all do the same job."""

    def __init__(
        self,
        checkout: Path,
        selection: Selection,
        scratch: Path,
        install: str | None,
        timeout: float,
        progress: Progress,
    ) -> None:
        self.checkout, self.install, self.timeout = checkout, install, timeout
        self.progress, self._selection, self._layout = progress, selection, Layout(checkout)
        # Names of one length, since even the size of the environment can move timings.
        self._rooms = (scratch / f"{number:05}" for number in count())
        self._scratch, self._verified = scratch, set[Tree]()

    def _tree(self, label: str, commit_id: str, fill: Callable[[Path], None]) -> Tree:
        with ExitStack() as on_failure:
            tree = on_failure.enter_context(Tree(label, self._layout, next(self._rooms)))
            self.progress(f"Copying {label}")
            tree.folder.mkdir()
            fill(tree.folder)
            if self.install:
                self.progress(f"Installing {label}")
                lend_history(self.checkout, commit_id, tree.folder)
                tree.install(self.install)
            on_failure.pop_all()
        return tree

    @cached_property
    def working_tree(self) -> Tree:
        """A copy, so that edits during a run do not reach it."""
        fill = partial(copy_files, self.checkout, self._layout.files)
        return self._tree("the working tree", resolve(self.checkout, "HEAD").id, fill)

    @cached_property
    def _orders(self) -> dict[str, Any]:
        paths = self._selection.paths
        candidates = [] if paths else self._layout.candidates
        return {"paths": paths, "candidates": candidates, "set": self._selection.set, "marks": None}

    def _list(self, tree: Tree, orders: dict[str, Any]) -> dict[str, Any]:
        self.progress(f"Listing the benchmarks of {tree.label}")
        arguments = [*self._selection.arguments, "--collect-only"]
        with (
            tree.log.open("w") as log,
            tree.pytest(arguments, orders, stdout=log, stderr=log) as process,
        ):
            try:
                process.wait(self.timeout)
            except TimeoutExpired:
                raise CannotRun(f"listing the benchmarks took over {self.timeout:g} s") from None
        tree.refuse_other_copies(is_complete=tree is self.working_tree)
        if (listing := tree.listing()) is None:
            raise tree.stopped("pytest could not start")
        return listing

    @cached_property
    def _listing(self) -> dict[str, Any]:
        listing = self._list(self.working_tree, self._orders)
        if listing["errors"]:
            error = self.working_tree.stopped(f"{min(listing['errors'])} cannot be loaded")
            error.add_note("Files that git ignores are not copied; --install can build them.")
            raise error
        if not listing["ids"]:
            raise NothingSelected(listing["marks"])
        return listing

    @property
    def ids(self) -> list[str]:
        return self._listing["ids"]

    @cached_property
    def _settings(self) -> list[Path]:
        """pytest's file of settings, if the project has one."""
        path, folder = Path(self._listing["settings"] or ""), self.working_tree.folder
        return [path.relative_to(folder)] if path.is_relative_to(folder) else []

    @cached_property
    def shared(self) -> list[Path]:
        return self._layout.shared({Path(file_of(id)) for id in self.ids}) + self._settings

    @cached_property
    def _shared_files(self) -> list[Path]:
        return [file for file in self._layout.files if any(map(file.is_relative_to, self.shared))]

    def own_tree(self, commit: Commit) -> Tree:
        """A commit as it is, with its own benchmarks."""
        label = f"commit {commit.id[:12]}"
        return self._tree(label, commit.id, partial(export, self.checkout, commit.id))

    def own_ids(self, tree: Tree) -> list[str] | None:
        """What the selection finds among a commit's own benchmarks, if they can be listed."""
        ours, theirs = map(self._shared_sources, (self.working_tree, tree))
        if ours == theirs:
            return self.ids
        paths = [path for path in self._selection.paths if (tree.folder / file_of(path)).exists()]
        candidates = [] if self._selection.paths else with_fixture(tree.folder, theirs)
        if not (paths or candidates):
            return []
        orders = {"paths": paths, "candidates": candidates, "marks": self._listing["marks"]}
        try:
            listing = self._list(tree, orders)
        except CannotRun:
            return None
        return None if listing["errors"] else listing["ids"]

    def _shared_sources(self, tree: Tree) -> dict[Path, bytes]:
        places = [tree.folder / place for place in self.shared]
        files = [file for place in places for file in (place, *place.rglob("*.py"))]
        sources = (file for file in files if file.suffix == ".py" and file.is_file())
        return {file.relative_to(tree.folder): file.read_bytes() for file in sources}

    def give_benchmarks(self, tree: Tree) -> Tree:
        # A link of the commit's could lead our writes out of the copy.
        for folder in sorted({above for file in self._shared_files for above in file.parents}):
            if (tree.folder / folder).is_symlink():
                (tree.folder / folder).unlink()
        for file in self._shared_sources(tree):
            (tree.folder / file).unlink()
        copy_files(self.working_tree.folder, self._shared_files, tree.folder)
        return tree

    def tree_of(self, commit: Commit) -> Tree:
        return self.give_benchmarks(self.own_tree(commit))

    def require_own_code(self, tree: Tree) -> None:
        """Once is enough for a tree, since later rounds run only some of the benchmarks."""
        if tree not in self._verified:
            tree.require_own_code(self.shared)
            self._verified.add(tree)

    def call_for(self, node_ids: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        """The arguments and the orders with which a process collects these benchmarks."""
        settings = [word for path in self._settings for word in ("-c", str(path))]
        orders = {"paths": sorted(set(map(file_of, node_ids))), "candidates": [], "marks": ""}
        return [*settings, *self._selection.options, "--continue-on-collection-errors"], orders

    def run(self, has_table: bool = False, unset: Sequence[str] = ()) -> tuple[Results, bool]:
        """Let pytest-benchmark time the working tree. Also tells whether nothing failed."""
        tree = self.working_tree if self.install else self._in_place()
        saved = self._scratch / "run.json"
        shown = ["--benchmark-columns=median,iqr,rounds", "--benchmark-sort=name"]
        shown += ["--benchmark-quiet"] if has_table else ["--benchmark-group-by=func"]
        shown += ["--benchmark-max-time=0.25", "--benchmark-min-rounds=3"]
        arguments = [*self._selection.arguments, *shown, f"--benchmark-json={saved}"]
        self.progress("")  # pytest shows its own
        with tree.pytest(arguments, self._orders, unset) as process:
            status = process.wait()
        tree.refuse_other_copies(is_complete=True)
        listing = tree.listing()
        if status == _BAD_USAGE or listing is None:
            raise BenchError("pytest could not start; its reason is above")
        if status == _NOTHING_SELECTED:
            raise NothingSelected(listing["marks"])
        text = saved.read_text("utf-8") if saved.exists() else ""
        results = {
            entry["fullname"]: {"seconds": entry["stats"]["median"]} | entry["extra_info"]
            for entry in (json.loads(text)["benchmarks"] if text else [])
        }
        return results, status == 0

    def _in_place(self) -> Tree:
        return Tree("the working tree", self._layout, next(self._rooms), self.checkout)


@contextmanager
def open_suite(
    checkout: Path,
    selection: Selection,
    install: str | None = None,
    timeout: float = TIMEOUT_SECONDS,
    progress: Progress = lambda _: None,
) -> Iterator[Suite]:
    if find_spec("pytest_benchmark") is None:
        raise BenchError('bench needs pytest-benchmark: pip install "infobench[bench]"')
    with tempfile.TemporaryDirectory(prefix="infobench-") as scratch:
        yield Suite(checkout, selection, Path(scratch).resolve(), install, timeout, progress)


def run_for_table(
    checkout: Path, selection: Selection, unset: Sequence[str] = ()
) -> tuple[Results, bool]:
    """As `Suite.run`, with the results under their names."""
    with open_suite(checkout, selection) as suite:
        results, passed = suite.run(has_table=True, unset=unset)
    return {name: results[id] for id, name in names_of(results).items()}, passed
