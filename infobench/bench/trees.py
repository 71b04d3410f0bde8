"""Copies of a project in a scratch folder, and pytest processes that import only from them."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from infobench.bench.layout import Layout, installed_names, library_folders
from infobench.bench.repository import HOOK_VARIABLES, BenchError

_PLUGINS = ("choice", "origins", "turns")
_INSTALL_ADVICE = 'If the project must be built, add a command such as --install "pip install -e ."'


class CannotRun(BenchError):
    """One tree's fault, which says nothing about other commits."""


@contextmanager
def running(command: Any, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A process that ends with the block, with all that it has started."""
    with subprocess.Popen(command, encoding="utf-8", **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()


class Tree:
    """A state of the project in `folder`. Its orders, logs and environment go in `room`."""

    def __init__(self, label: str, layout: Layout, room: Path, folder: Path | None = None) -> None:
        self.label, self.folder, self.log = label, folder or room / "tree", room / "log"
        self._layout, self._room, self._names = layout, room, set(layout.names)
        self._python, self._installed = sys.executable, list[str]()
        (room / "plugins").mkdir(parents=True)
        for name in _PLUGINS:
            source = Path(__file__).with_name("plugins") / f"{name}.py"
            shutil.copy(source, room / "plugins" / f"infobench_{name}.py")
        self._roots = [str(self.folder / root) for root in layout.roots]
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        others = [os.path.abspath(entry) for entry in given if not layout.relative(entry)]
        path = [*self._roots, *others, str(room / "plugins")]
        self._variables: dict[str, str | None] = {"PYTHONPATH": os.pathsep.join(path)}
        if folder is None:
            # Caches make later processes start sooner, and must not be another tree's.
            self._variables |= {"NUMBA_CACHE_DIR": str(room / "cache")}
            self._variables |= {"PYTHONDONTWRITEBYTECODE": None}
            self._variables |= dict.fromkeys(HOOK_VARIABLES)

    def install(self, command: str) -> None:
        """Run it in a new virtual environment, which sees the present one's packages last."""
        home = self._room / "venv"
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
        paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
        # Without the standard library, since pip's isolated builds drop all that is listed here.
        listing = [sys.executable, "-I", "-S", "-c", "import sys; print(*sys.path, sep='\\n')"]
        standard = os.fsdecode(subprocess.check_output(listing)).splitlines()
        folders = [entry for entry in sys.path if os.path.isdir(entry) and entry not in standard]
        inherited = [os.path.abspath(f) for f in folders if not self._layout.relative(f)]
        # Such files are read in the order of their names, and an editable install's comes first.
        later = Path(paths["purelib"], "~inherited.pth")
        later.write_text("\n".join(inherited), "utf-8")
        self._python = str(Path(paths["scripts"], Path(sys.executable).name))
        self._installed = [paths["purelib"], paths["platlib"]]
        self._variables |= {
            "PYTHONPATH": str(self._room / "plugins"),
            "VIRTUAL_ENV": str(home),
            "PATH": paths["scripts"] + os.pathsep + os.environ.get("PATH", ""),
        }
        with (
            self.log.open("w") as log,
            running(command, shell=True, stdout=log, stderr=log, **self._place()) as process,
        ):
            if process.wait():
                raise self.stopped("the install command failed")
        later.write_text("\n".join([*self._roots, *inherited]), "utf-8")
        self._names |= installed_names(self.folder, self._installed)

    def _place(self, unset: Sequence[str] = ()) -> dict[str, Any]:
        changed = os.environ | self._variables | dict.fromkeys(unset)
        environment = {name: value for name, value in changed.items() if value is not None}
        return {"cwd": self.folder, "env": environment, "stdin": subprocess.DEVNULL}

    @contextmanager
    def pytest(
        self,
        arguments: Sequence[str],
        orders: Mapping[str, Any],
        unset: Sequence[str] = (),
        **options: Any,
    ) -> Iterator[subprocess.Popen[str]]:
        places = {
            "tree": self.folder,
            "checkout": self._layout.checkout,
            "installed": self._installed,
            "libraries": library_folders(),
            "names": sorted(self._names),
            "listing": self._room / "listing",
            "origins": self._room / "origins",
        }
        (self._room / "listing").unlink(missing_ok=True)
        (self._room / "origins").write_text("")
        (self._room / "orders").write_text(json.dumps({**orders, **places}, default=str), "utf-8")
        place = self._place(unset)
        place["env"]["INFOBENCH_ORDERS"] = str(self._room / "orders")
        # -P, or a flat layout's sources would hide what was built from them.
        command = [self._python, "-P", "-m", "pytest", "-q", "--tb=short", "--color=auto"]
        command += ["-p", "infobench_origins", "-p", "infobench_choice"]
        command += [f"--rootdir={self.folder}", "-o", f"cache_dir={self._room / 'pytest'}"]
        command += [f"--benchmark-storage={self._room / 'pytest'}"]
        command += [f"--basetemp={self._room / 'temporary'}"]
        with running([*command, *arguments], **place | options) as process:
            yield process

    def listing(self) -> dict[str, Any] | None:
        """What the last process collected, if it got so far."""
        path = self._room / "listing"
        return json.loads(path.read_bytes()) if path.exists() else None

    def stopped(self, what: str) -> CannotRun:
        """An error whose first line says what happened, and whose others show the log's end."""
        lines = self.log.read_text("utf-8", "replace").strip().splitlines()
        causes = [line[1:].strip() for line in lines if line.startswith("E  ")] or lines[-1:]
        cause = f": {causes[-1].strip()[:200]}" if causes else ""
        error = CannotRun(what + cause)
        error.add_note("\n".join([f"That was in {self.label}. Its output ended:", *lines[-20:]]))
        return error

    def refuse_other_copies(self, is_complete: bool) -> None:
        """An old commit may lack a module. A tree that `is_complete` lacks only what is built."""
        for kind, module, file in self._origins():
            if kind == "foreign" or (kind == "blocked" and is_complete):
                raise BenchError(
                    f"{module} would be imported from {file}, not from the copy of "
                    f"{self.label}, so every commit would run the same code. Look for a "
                    f"change to sys.path, or a file that git ignores. {_INSTALL_ADVICE}."
                )

    def require_own_code(self, shared: Sequence[Path]) -> None:
        """Refuse unless the last process used code that can differ between commits."""
        given = [self.folder / place for place in shared]
        used = [Path(file) for kind, _, file in self._origins() if kind == "own"]
        if all(any(map(file.is_relative_to, given)) for file in used):
            raise BenchError(
                f"the benchmarks import nothing from {self.label} beyond "
                f"{', '.join(map(str, shared))}, which every commit takes from the working "
                f"tree, so every commit would run the same code. {_INSTALL_ADVICE}."
            )

    def _origins(self) -> list[list[str]]:
        return list(map(json.loads, (self._room / "origins").read_text("utf-8").splitlines()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._room, ignore_errors=True)
