"""A sweep's folder, opened as a study. No code of the user's runs."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from infobench.claims import find_claim
from infobench.harness.define.claim import Claim
from infobench.harness.define.stored_claims import from_data
from infobench.harness.errors import SweepError, unknown
from infobench.harness.judge.study import Study, warn
from infobench.harness.present.exports import study_of
from infobench.harness.running import OWN_SWEEP
from infobench.harness.store.trials import Store, Version, open_store

type Folder = str | os.PathLike[str]


class Stored(NamedTuple):
    study: Study
    claim: Claim | None
    settings: Mapping[str, Any]


def claim_of(settings: Mapping[str, Any]) -> Claim | None:
    if not settings["is_claim"]:
        return None
    if settings.get("is_users"):
        return from_data(settings["claim"])
    return find_claim(settings["experiment"])


def read_stored(folder: Folder, claim: str | None) -> Stored:
    """`DIR@N` is that folder under the Nth version of its code, unless a folder has that name."""
    path, number = Path(folder), None
    if not path.exists() and (parts := re.fullmatch(r"(.+)@(-?\d+)", str(path))):
        path, number = Path(parts[1]), int(parts[2])
    with open_store(path, write=False) as store:
        sweeps = store.sweeps()
        name = _chosen(sweeps, path, claim)
        settings = sweeps[name]
        if number is None:
            table = store.table(name)
        elif name != OWN_SWEEP:
            raise SweepError(f"{path} was written by reproduce, and @N needs a sweep's folder")
        else:
            version = _version(store, path, number)
            table, settings = store.table_of(version), settings | {"seed": version.seed}
            if solve := settings.get("solve"):  # which is the last run's, and may not suit
                probes = table.cells.get(solve["parameter"])
                if probes is None or probes.hasnans or solve["measure"] not in table.measures:
                    settings["solve"] = None
    stated = claim_of(settings)
    return Stored(study_of(table, stated, settings), stated, settings)


def read_results(folder: Folder, claim: str | None) -> Stored:
    """As `read_stored`, for what would hide that trials are lacking."""
    stored = read_stored(folder, claim)
    table = stored.study.table
    if table.failures or table.missing:
        lacking = f"{table.failures} trials failed, and {table.missing} have not run"
        warn("%s: %s. They are left out.", os.fspath(folder), lacking)
    return stored


def _chosen(sweeps: Mapping[str, Any], folder: Path, claim: str | None) -> str:
    names = {settings["experiment"]: name for name, settings in sweeps.items()}
    if not names:
        raise SweepError(f"{folder} holds no sweep yet")
    if claim is None and len(names) > 1:
        first = next(iter(names))
        raise SweepError(f"{folder} holds several claims; pass claim={first!r}, or --claim {first}")
    if claim is not None and claim not in names:
        raise SweepError(unknown(f"claim in {folder}:", claim, names))
    return names[claim or next(iter(names))]


def _version(store: Store, folder: Path, number: int) -> Version:
    versions = store.versions()
    if not 1 <= number <= len(versions):
        listed = (
            f"\n  {folder}@{n}: {v.trials} trials, {v.date}" for n, v in enumerate(versions, 1)
        )
        raise SweepError(f"{folder} has no version {number} of its code; it has:{''.join(listed)}")
    return versions[number - 1]
