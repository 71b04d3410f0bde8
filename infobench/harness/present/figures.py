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

FORMATS = ("png", "svg", "pdf")
DOTS_PER_INCH = 150

_PANEL = (3.2, 2.4)  # inches, without labels
_GAP = (0.95, 1.9)
_MARGIN = 0.08
_STYLE: Any = {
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
    "svg.hashsalt": "infobench",
}


def save_figure(panels: Sequence[Panel], trials: pd.DataFrame, path: Path) -> None:
    """Draw the panels side by side. The format is that of the path's suffix."""
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = -(-len(panels) // columns)
    # Room to spare is cropped afterwards: a layout engine would draw everything twice.
    width, height = columns * (_PANEL[0] + _GAP[0]) + 1.5, rows * (_PANEL[1] + _GAP[1]) + 2.0
    with matplotlib.rc_context(_STYLE), np.errstate(invalid="ignore"):
        figure = Figure(figsize=(width, height), dpi=DOTS_PER_INCH)
        for index, panel in enumerate(panels):
            left = 1.3 + index % columns * (_PANEL[0] + _GAP[0])
            bottom = height - 0.7 - _PANEL[1] - index // columns * (_PANEL[1] + _GAP[1])
            box = (left / width, bottom / height, _PANEL[0] / width, _PANEL[1] / height)
            panel(figure.add_axes(box), trials)
        content = _png(figure) if path.suffix == ".png" else _vector(figure, path.suffix[1:])
    with replacing(path) as draft:
        draft.write_bytes(content)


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


def _vector(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"Date" if kind == "svg" else "CreationDate": None}
    figure.savefig(buffer, format=kind, bbox_inches="tight", pad_inches=_MARGIN, metadata=undated)
    return buffer.getvalue()
