"""Reads a git repository. Nothing here writes to it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

HISTORY = ".benchmarks"
# A git hook sets these, and they would lead commands in a copy to the user's repository.
HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
_SUBMODULE = "160000"  # its mode in a tree


class BenchError(ValueError):
    """The benchmarks cannot run as they were asked for."""


class Commit(NamedTuple):
    id: str
    subject: str
    time: int

    def __str__(self) -> str:
        return f"{self.id[:12]} {self.subject}"


def git(checkout: Path, *arguments: str, **variables: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(checkout), *arguments]
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    try:
        done = subprocess.run(command, capture_output=True, env=inherited | variables)
    except FileNotFoundError:
        raise BenchError("git is not installed") from None
    if done.returncode:
        raise BenchError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def find_checkout() -> Path:
    try:
        return Path(git(Path.cwd(), "rev-parse", "--show-toplevel")).resolve()
    except BenchError as error:
        raise BenchError(f"bench must be run inside a git repository ({error})") from None


def _log(checkout: Path, *arguments: str) -> list[Commit]:
    listing = git(checkout, "rev-list", "--no-commit-header", "--format=%H %ct %s", *arguments)
    rows = (line.split(" ", 2) for line in listing.split("\n") if line)
    return [Commit(id, subject, int(time)) for id, time, subject in rows]


def resolve(checkout: Path, reference: str) -> Commit:
    try:
        id = git(checkout, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    except BenchError:
        shallow = git(checkout, "rev-parse", "--is-shallow-repository") == "true"
        advice = ", which is a shallow clone; run git fetch --unshallow" * shallow
        raise BenchError(f"{reference!r} names no commit in {checkout}{advice}") from None
    return _log(checkout, "-1", id, "--")[0]


def span(checkout: Path, text: str) -> tuple[Commit, list[Commit]]:
    """For OLD..NEW: OLD, and the commits after it along first parents, oldest first."""
    first, dots, last = text.partition("..")
    if not dots or last.startswith("."):
        raise BenchError(f"{text!r} is not a range such as v1.0..main")
    old, new = (resolve(checkout, end or "HEAD") for end in (first, last))
    commits = _log(checkout, "--first-parent", "--reverse", f"{old.id}..{new.id}", "--")
    if not commits:
        raise BenchError(f"{text} holds no commits; the older end comes first")
    return old, commits


def parents(checkout: Path, commit: Commit) -> list[str]:
    return git(checkout, "rev-parse", f"{commit.id}^@").split()


def describe(checkout: Path, commit: Commit | None = None) -> dict[str, Any]:
    """A commit as a saved run names it. Without one, the working tree."""
    # New files count only if they are Python, since reports and logs lie around too.
    status = ["status", "--porcelain", "--untracked-files=no"]
    new = ["ls-files", "--others", "--exclude-standard", "--", "*.py"]
    modified = commit is None and bool(git(checkout, *status) or git(checkout, *new))
    commit = commit or resolve(checkout, "HEAD")
    order = [int(git(checkout, "rev-list", "--count", commit.id, "--")), commit.time]
    return {"id": commit.id, "order": order, "subject": commit.subject, "modified": modified}


def working_files(checkout: Path) -> list[Path]:
    """All files that git does not ignore, with those of submodules, relative to the checkout."""
    listing = git(checkout, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = []
    for name in map(Path, sorted(set(filter(None, listing.split("\0"))))):
        path = checkout / name
        if name.parts[0] == HISTORY or "__pycache__" in name.parts:
            continue
        if path.is_symlink() or path.is_file():
            files.append(name)
        elif (path / ".git").exists():
            files += [name / inner for inner in working_files(path)]
    return files


def copy_files(source: Path, files: list[Path], folder: Path) -> None:
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        shutil.copy(source / name, folder / name, follow_symlinks=False)


def lend_history(checkout: Path, commit_id: str, folder: Path) -> None:
    """Make a folder a clone at this commit, for builds that take their version from git."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as clone:
        git(folder, "clone", "--quiet", "--shared", "--no-checkout", str(checkout), clone)
        Path(clone, ".git").rename(folder / ".git")
    git(folder, "update-ref", "--no-deref", "HEAD", commit_id)
    git(folder, "read-tree", "HEAD")


def export(checkout: Path, commit_id: str, folder: Path) -> None:
    """Write a commit's files through an index of our own. `git archive` may leave out tests."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        index = str(Path(scratch, "index"))
        whole = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"]
        git(checkout, *whole, "read-tree", commit_id, GIT_INDEX_FILE=index)
        git(checkout, *whole, "checkout-index", "-a", f"--prefix={folder}/", GIT_INDEX_FILE=index)
    for entry in git(checkout, "ls-tree", "-rdz", commit_id).split("\0"):
        if entry.startswith(_SUBMODULE):
            head, name = entry.split("\t", 1)
            if (checkout / name / ".git").exists():
                export(checkout / name, head.split()[2], folder / name)
