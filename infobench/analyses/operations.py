"""Matrices, neighbours and clusters of a table's samples, under their labels."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import infobench as ib
from infobench.analyses import Progress
from infobench.analyses.output import Sheet
from infobench.divergences.record import Divergence
from infobench.kernels.memory import allocate
from infobench.kernels.threads import spans
from infobench.rows.distinct import count_distinct
from infobench.tables.table import Table, counted, is_numbered
lazy from infobench.neighbors.estimator import InfiniteNeighborsWarning

_USUAL_NEIGHBOURS, _QUERIES_PER_STEP = 5, 4096


@dataclass(frozen=True)
class Result:
    """`remarks` are lines for the terminal."""

    sheet: Sheet
    remarks: list[str]
    centres: Sheet | None = None


def matrix(
    table: Table, queries: Table | None, divergence: Divergence, progress: Progress
) -> Result:
    """D(row‖column), whose rows are the queries if there are any."""
    rows = queries or table
    advice = "the neighbors command keeps only the nearest pairs"
    values = allocate((len(rows.rows), len(table.rows)), np.float64, advice)
    # In one call, so that a symmetric divergence gives an exactly symmetric matrix.
    progress(f"Computing {values.size:,} divergences", 0, None)
    ib.pairwise(rows.values, table.values, divergence, out=values)
    pairs = values.size - (len(values) if queries is None else 0)
    remarks = _infinities(values, pairs, "pairs", [rows, table])
    sheet = Sheet.of_matrix(values, rows.rows, table.rows)
    return Result(replace(sheet, is_square=queries is None), remarks)


def nearest(
    table: Table, queries: Table | None, divergence: Divergence, k: int | None, progress: Progress
) -> Result:
    """Each query's k nearest samples, or else each sample's nearest others, a line each."""
    asking, own = queries or table, int(queries is None)
    n, available = len(asking.rows), len(table.rows) - own
    k = k or max(min(_USUAL_NEIGHBOURS, available), 1)
    if k > available:
        others = "other sample" if own else "sample"
        raise ValueError(f"-k is {k}, but the file has only {counted(available, others)}")
    progress("Indexing", 0, None)
    search = ib.NearestNeighbors(k + own, divergence=divergence).fit(table.values)
    values, found = (allocate((n, k), dtype, "lower -k") for dtype in (np.float64, np.intp))
    with warnings.catch_warnings(action="ignore", category=InfiniteNeighborsWarning):
        for span in spans(n, _QUERIES_PER_STEP):
            progress("Searching", span.start, n)
            near, places = search.kneighbors(asking.values[span])
            # A sample drops itself, or its farthest neighbour if repeats crowd it out.
            kept = (places != np.arange(n)[span, None]) | (not own)
            kept &= kept.cumsum(axis=1) <= k
            values[span], found[span] = near[kept].reshape(-1, k), places[kept].reshape(-1, k)
    ranks = pd.Index(np.tile(np.arange(1, k + 1), n))
    leading = [_labels(asking).repeat(k), ranks, _labels(table).take(found.ravel())]
    header = ["sample", "rank", "neighbor", divergence.name]
    remarks = _infinities(values, values.size, "neighbours", [asking, table])
    return Result(Sheet(header, leading, values.reshape(-1, 1)), remarks)


def clusters(
    table: Table, divergence: Divergence, k: int, starts: int | None, seed: int, progress: Progress
) -> Result:
    """Each sample's cluster and its divergence from that cluster's centre."""
    n = len(table.rows)
    if k > (different := count_distinct(table.values, k)):
        noun = "sample" if different == n else "distinct sample"
        raise ValueError(f"-k is {k}, but the file has only {counted(different, noun)}")
    progress(f"Clustering {counted(n, 'sample')}", 0, None)
    model = ib.KMeans(k, divergence=divergence, random_state=seed)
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


def _infinities(values: np.ndarray, total: int, noun: str, tables: list[Table]) -> list[str]:
    count = sum(np.count_nonzero(np.isinf(values[span])) for span in spans(len(values), 1024))
    if not count:
        return []
    remark = f"{count:,} of {total:,} {noun} are at infinity"
    if any(table.first_where(lambda entries: entries == 0) for table in tables):
        remark += ": zeros cause that, and --smooth 0.01 removes them"
    return [f"{remark}."]
