"""Features that come at several levels, such as ranks, of which a distribution takes one."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from infobench.tables.table import Options, Table, is_numbered, listed, quoted

ALL = "all"
_NAMES = "domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain"
_RANKS = dict(zip("dkpcofgst", _NAMES, strict=True))
_RANKED = re.compile(r"([a-z])__?").match


def chosen_level(levels: Sequence[str], default: str | None, options: Options, noun: str) -> str:
    """The level that the user names, or else the default, if there is one."""
    wanted = options.level or default
    for level in levels:
        if wanted is not None and level.lower() == wanted.lower():
            return level
    has = f"it has no {noun} {quoted(wanted)}, but" if wanted else f"it holds several {noun}s,"
    raise ValueError(f"{has} {listed(levels)}; choose one with --level (in Python, level=)")


def at_level(
    table: Table, levels: Sequence[str], default: str, options: Options, noun: str
) -> Table:
    """The features at one of their `levels`. Those at the level "" belong to none."""
    if options.level == ALL:
        return table.noting(f"every {noun}")
    present = [level for level in dict.fromkeys(levels) if level]
    level = chosen_level(present, default, options, noun)
    kept = np.asarray(levels) == level
    if options.keep:
        kept |= np.array([options.keeps(label) for label in table.columns])
    others = f" (--level chooses among {listed(present)})" if len(present) > 1 else ""
    return table.only(kept, axis=1).noting(f"{noun} {quoted(level)}{others}")


def refuse_level(options: Options) -> None:
    if options.level not in (None, ALL):
        raise ValueError("it has no ranks or other levels for --level to choose among")


def nest(labels: pd.Index, separator: str = "|") -> bool:
    """Whether some labels are paths that continue others."""
    if is_numbered(labels):
        return False
    paths = labels[labels.str.contains(separator, regex=False)]
    return bool(pd.Index([path.rpartition(separator)[0] for path in paths]).isin(labels).any())


def at_rank(table: Table, options: Options, separator: str = "|") -> Table:
    """One rank of lineages such as k__Bacteria|p__Bacillota, by default the deepest.

    Lineages that do not name their ranks have the levels 1, 2, and so on.
    """
    ranks = np.array([_rank(label, separator) for label in table.columns])
    present = [rank for rank in _RANKS.values() if rank in ranks]
    if not present:
        depths = [label.count(separator) + 1 for label in table.columns]
        if separator == "|" and max(depths) < 3:
            return unstratified(table, options)
        return at_level(table, list(map(str, depths)), str(max(depths)), options, "level")
    totals = np.asarray(table.values.sum(axis=0))
    held = {rank: totals[ranks == rank].sum() for rank in present}
    # Early MetaPhlAn names strains for some species only.
    partial = present[-2:] == ["species", "strain"] and held["strain"] < 0.99 * held["species"]
    default = present[-2 if partial else -1]
    if options.level in _RANKS:
        options = Options(level=_RANKS[options.level], keep=options.keep)
    chosen = at_level(table, ranks.tolist(), default, options, "rank")
    if options.level == ALL:
        return chosen
    share = held[chosen_level(present, default, options, "rank")] / (max(held.values()) or 1)
    notes = [f"it holds {share:.0%} of what the widest rank does"] if share < 0.99 else []
    unranked = [
        x for x in table.columns[ranks == ""] if separator not in x and not options.keeps(x)
    ]
    return chosen.noting(*notes, *([f"left out {listed(unranked)}"] if unranked else []))


def unstratified(table: Table, options: Options) -> Table:
    """HUMAnN's totals for the community, or else their parts, which are named total|species."""
    is_part = np.asarray(table.columns.str.contains("|", regex=False))
    levels = np.where(is_part, "stratified", "community").tolist()
    if not is_part.any() and options.level is None:
        return table
    default = "community" if nest(table.columns) else "stratified"
    return at_level(table, levels, default, options, "level")


def _rank(lineage: str, separator: str) -> str:
    """Kraken has ranks between the usual ones, and a kingdom within a kingdom."""
    *above, own = (
        found and found[1] for found in map(_RANKED, map(str.strip, lineage.split(separator)))
    )
    return "" if own in above or None in above[:1] else _RANKS.get(own or "", "")


def contain(table: Table, separator: str) -> bool:
    """Whether each lineage holds at least what its continuations do, over all samples."""
    totals = pd.Series(np.asarray(table.values.sum(axis=0)), table.columns).groupby(level=0).sum()
    below = totals.groupby([label.rpartition(separator)[0] for label in totals.index]).sum()
    return not (totals < 0.999 * below.reindex(totals.index)).any()
