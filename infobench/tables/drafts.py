"""Output files that appear whole, and keep the permissions of those they replace."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` once it is whole. Of two writers, the later one's file stays."""
    target = path.resolve()  # through a link, which replacing would cut
    draft = target.with_name(f".{uuid4().hex}.draft")
    try:
        # The file that it replaces may be private.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        _copy_access(target, draft)
        draft.replace(target)
    except OSError as error:
        if str(error.filename) == str(draft):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """The group, the owner, the mode and any access list, as far as the system lets us."""
    with suppress(FileNotFoundError, PermissionError):
        status = old.stat()
        with suppress(OSError, AttributeError):  # Windows has no owners of this kind
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
        shutil.copystat(old, new)
        os.utime(new)
