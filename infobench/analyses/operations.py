"""Matrices, neighbours and clusters of a table's samples, under their labels."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import infobench as ib
from infobench.analyses import Progress, showing
from infobench.analyses.disk_matrix import DiskMatrix
from infobench.analyses.output import Sheet
from infobench.divergences.record import Divergence
from infobench.kernels.memory import require_room
from infobench.kernels.threads import spans
from infobench.rows.distinct import count_distinct
from infobench.tables.table import Table, counted, is_numbered
from infobench.tiles.blocks import fill_by_blocks
from infobench.tiles.matrices import checked_sides
lazy from infobench.neighbors.estimator import InfiniteNeighborsWarning

_USUAL_NEIGHBOURS, _COUNTED_AT_ONCE = 5, 1 << 20


@dataclass(frozen=True)
class Result:
    """`remarks` are lines for the terminal."""

    sheet: Sheet
    remarks: list[str]
    centres: Sheet | None = None


def fill_matrix(
    out: DiskMatrix,
    table: Table,
    queries: Table | None,
    divergence: Divergence,
    scheduler: str | None,
    progress: Progress,
) -> Result:
    """D(row‖column), whose rows are the queries if there are any."""
    rows, size = queries or table, math.prod(out.shape)
    with showing(progress, f"Computing {size:,} divergences"):
        sides = checked_sides(divergence, rows.values, table.values)
        fill_by_blocks(out, divergence, *sides, scheduler)
    pairs = size - (len(out) if queries is None else 0)
    is_bounded = divergence.maximum < math.inf
    remarks = [] if is_bounded else infinities(out, pairs, "pairs", [rows, table])
    sheet = Sheet.of_matrix(out, rows.rows, table.rows)
    return Result(replace(sheet, is_square=queries is None), remarks)


def nearest(
    table: Table,
    queries: Table | None,
    divergence: Divergence,
    k: int | None,
    progress: Progress,
    **options: Any,
) -> Result:
    """Each query's k nearest samples, or else each sample's nearest others, a line each.

    The `options` are those of `NearestNeighbors`.
    """
    asking, own = queries or table, int(queries is None)
    n, available = len(asking.rows), len(table.rows) - own
    k = k or max(min(_USUAL_NEIGHBOURS, available), 1)
    if k > available:
        others = "other sample" if own else "sample"
        raise ValueError(f"-k is {k}, but the file has only {counted(available, others)}")
    progress("Indexing", 0, None)
    search = ib.NearestNeighbors(k, divergence=divergence, **options).fit(table.values)
    require_room((2, n, k), np.float64, "lower -k")
    with (
        warnings.catch_warnings(action="ignore", category=InfiniteNeighborsWarning),
        showing(progress, "Searching"),
    ):
        values, found = search.kneighbors(None if queries is None else queries.values)
    ranks = pd.Index(np.tile(np.arange(1, k + 1), n))
    leading = [_labels(asking).repeat(k), ranks, _labels(table).take(found.ravel())]
    header = ["sample", "rank", "neighbor", divergence.name]
    remarks = infinities(values, values.size, "neighbours", [asking, table])
    if search.recall_ < 1:
        remarks.append(f"Searched approximately, at a measured recall of {search.recall_:.3f}.")
    return Result(Sheet(header, leading, values.reshape(-1, 1)), remarks)


def clusters(
    table: Table, divergence: Divergence, k: int, starts: int | None, seed: int, progress: Progress
) -> Result:
    """Each sample's cluster and its divergence from that cluster's centre."""
    n = len(table.rows)
    if k > (different := count_distinct(table.values, k)):
        noun = "sample" if different == n else "distinct sample"
        raise ValueError(f"-k is {k}, but the file has only {counted(different, noun)}")
    model = ib.KMeans(k, divergence=divergence, random_state=seed)
    with showing(progress, f"Clustering {counted(n, 'sample')}"):
        (model.set_params(n_init=starts) if starts else model).fit(table.values)
    labels, centres = model.labels_.astype(np.int64), model.cluster_centers_
    costs = np.empty(n)
    for cluster, centre in enumerate(centres):
        members = np.flatnonzero(labels == cluster)
        if len(members):
            costs[members] = ib.pairwise(table.values[members], [centre], divergence)[:, 0]
    sizes = np.bincount(labels, minlength=k)
    remark = (
        f"{counted(k, 'cluster')} of {sizes.min():,} to {sizes.max():,} samples; total "
        f"{divergence.name} to the centres {model.inertia_:.6g}, after "
        f"{counted(model.n_iter_, 'iteration')}."
    )
    header = ["sample", "cluster", divergence.name]
    members_sheet = Sheet(header, [table.rows, pd.Index(labels)], costs[:, None])
    centres_sheet = Sheet.of_matrix(centres, pd.RangeIndex(k, name="cluster"), table.columns)
    return Result(members_sheet, [remark], centres_sheet)


def _labels(table: Table) -> pd.Index:
    return table.rows.astype(str) if is_numbered(table.rows) else table.rows


def infinities(
    values: np.ndarray | DiskMatrix, total: int, noun: str, tables: list[Table]
) -> list[str]:
    """A remark on the infinite values, if there are any."""
    bands = spans(len(values), _COUNTED_AT_ONCE // values.shape[1])
    count = sum(np.count_nonzero(np.isinf(values[span])) for span in bands)
    if not count:
        return []
    remark = f"{count:,} of {total:,} {noun} are at infinity"
    if any(table.first_where(lambda entries: entries == 0) for table in tables):
        remark += ": zeros cause that, and --smooth 0.01 removes them"
    return [f"{remark}."]
