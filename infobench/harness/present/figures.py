"""Panels laid out as one figure, in the project's style, and written to a file."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from infobench.harness.plots import COLOURS
from infobench.tables.drafts import replacing
lazy from infobench.harness.plots import Panel

DOTS_PER_INCH = 150

_PANEL = (3.2, 2.4)  # inches, without labels
_GAP = (0.95, 1.9)
_MARGIN = 0.08
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "text.parse_math": False,  # labels hold users' text
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "infobench",
}


def save_figure(panels: Sequence[Panel], trials: pd.DataFrame, path: Path) -> None:
    """Draw the panels side by side. The format is that of the path's suffix."""
    save_facets([[panel] for panel in panels], trials, path)


def save_facets(groups: Sequence[Sequence[Panel]], trials: pd.DataFrame, path: Path) -> None:
    """Each group's panels share their axes. A group of several has rows of its own."""
    if all(len(group) == 1 for group in groups):
        places = _places(len(groups), 3)
    else:
        places = []
        for group in groups:
            first = places[-1][0] + 1 if places else 0
            places += [(first + row, column) for row, column in _places(len(group), 4)]
    rows, columns = np.max(places, axis=0) + 1
    # Room to spare is cropped afterwards: a layout engine would draw everything twice.
    width, height = columns * (_PANEL[0] + _GAP[0]) + 1.5, rows * (_PANEL[1] + _GAP[1]) + 2.0
    with matplotlib.rc_context(STYLE), np.errstate(invalid="ignore"):
        figure, free = Figure(figsize=(width, height), dpi=DOTS_PER_INCH), iter(places)
        for group in groups:
            axes = None
            for panel, (row, column) in zip(group, free, strict=False):
                left = 1.3 + column * (_PANEL[0] + _GAP[0])
                bottom = height - 0.7 - _PANEL[1] - row * (_PANEL[1] + _GAP[1])
                box = (left / width, bottom / height, _PANEL[0] / width, _PANEL[1] / height)
                axes = figure.add_axes(box, sharex=axes, sharey=axes)
                panel(axes, trials)
        if path.suffix != ".png":
            write_figure(figure, path, bbox_inches="tight", pad_inches=_MARGIN)
            return
        content = _png(figure)
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_figure(figure: Figure, path: Path, **options: Any) -> None:
    """With its text as text, and no date."""
    kind = path.suffix[1:].lower()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    saving: Any = {key: STYLE[key] for key in ("pdf.fonttype", "svg.fonttype", "svg.hashsalt")}
    with matplotlib.rc_context(saving), replacing(path) as draft:
        figure.savefig(draft, format=kind, metadata=undated, **options)


def _places(count: int, most: int) -> list[tuple[int, int]]:
    """Each panel's row and column."""
    columns = count if count <= most else 2 if count == 4 else 3
    return [divmod(index, columns) for index in range(count)]


def _png(figure: Figure) -> bytes:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    inked = pixels.view(np.uint32)[..., 0] != 0xFFFFFFFF
    margin = round(_MARGIN * DOTS_PER_INCH)
    crop = tuple(
        slice(max(used[0] - margin, 0), used[-1] + margin)
        for used in (np.flatnonzero(inked.any(axis=1)), np.flatnonzero(inked.any(axis=0)))
    )
    image = Image.fromarray(pixels[crop]).convert("RGB")
    # A palette makes the file a third of the size.
    image = image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    buffer = io.BytesIO()
    image.save(buffer, "png", dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
    return buffer.getvalue()
