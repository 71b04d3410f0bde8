"""Means with their intervals, as a table in LaTeX, Markdown or CSV."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pandas as pd

from infobench.harness.judge.study import Quantity, groups_of, separating, unsolved, warn
from infobench.harness.labels import captions, check_parameters, texts_of
from infobench.harness.table import beside

_PLAIN = range(-4, 7)  # the powers of ten that are written out
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # Brackets and a star would be read as part of the \\ that ends the row before.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "−": "$-$",
    "∞": r"$\infty$",
    "√": r"$\surd$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


@dataclass(frozen=True)
class PaperTable:
    """`blocks` has the estimates under each column's caption, row by row of `rows`."""

    quantity: Quantity
    rows: pd.DataFrame
    blocks: dict[str, pd.DataFrame]

    @classmethod
    def of(cls, quantity: Quantity, rows: Sequence[str], columns: str | None) -> PaperTable:
        """Other swept parameters split the rows further."""
        cells, across = quantity.cells, [] if columns is None else [columns]
        check_parameters([*rows, *across], cells)
        if missing := unsolved(quantity):
            warn("No threshold in %s.", missing)
        further, tied = separating(cells, columns or "", rows)
        down, across = [*rows, *further], [*across, *tied]
        lines, groups = groups_of(cells, down), groups_of(cells, across)
        line = pd.concat([pd.Series(i, own.index) for i, (_, own) in enumerate(lines)])
        titles = captions(across, [values for values, _ in groups])
        blocks = {
            title or quantity.name: quantity.estimates.loc[own.index]
            .set_axis(line[own.index])
            .reindex(range(len(lines)))
            for title, (_, own) in zip(titles, groups, strict=True)
        }
        first = cells.loc[[own.index[0] for _, own in lines], down]
        return cls(quantity, first.reset_index(drop=True), blocks)

    def frame(self, *, rounded: bool = False) -> pd.DataFrame:
        """Three columns for each caption: the mean, then `CAPTION low` and `CAPTION high`."""
        columns: dict[str, Any] = {}
        for title, block in self.blocks.items():
            numbers = block[["mean", "low", "high"]].to_numpy().tolist()
            if rounded:
                numbers = [self._as_csv(*own) for own in numbers]
            names = (title, f"{title} low", f"{title} high")
            columns |= dict(zip(names, zip(*numbers, strict=True), strict=True))
        return beside(self.rows, pd.DataFrame(columns))

    def latex(self) -> str:
        head, *body = self._texts(_escaped_for_latex, latex=True)
        lines = [" & ".join(row) + r" \\" for row in (head, *body)]
        return "\n".join(
            [
                f"% {' '.join(self._content.split())}. Needs \\usepackage{{booktabs}}.",
                rf"\begin{{tabular}}{{{'l' * self.rows.shape[1]}{'r' * len(self.blocks)}}}",
                *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
                "\\end{tabular}\n",
            ]
        )

    def markdown(self) -> str:
        head, *body = self._texts(_escaped_for_markdown, latex=False)
        rule = ["---"] * self.rows.shape[1] + ["--:"] * len(self.blocks)
        return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))

    @property
    def _content(self) -> str:
        what = "The smallest" if self.quantity.is_threshold else "The mean of"
        return f"{what} {self.quantity.name}, with its 95% interval"

    def _texts(self, escape: Any, latex: bool) -> list[list[str]]:
        columns = []
        for name, values in self.rows.items():
            texts = texts_of(values.dropna())
            columns.append([escape(text) for text in (name, *(texts.get(v, "") for v in values))])
        for title, block in self.blocks.items():
            numbers = block[["mean", "low", "high"]].to_numpy().tolist()
            columns.append(
                [escape(title), *(self._entry(m, low, high, latex) for m, low, high in numbers)]
            )
        return list(map(list, zip(*columns, strict=True)))

    def _digits(self, mean: float, low: float, high: float) -> tuple[int, int]:
        """The power of ten to take out, and the decimals that leave the margin two digits."""
        sizes = [abs(value) for value in (mean, low, high) if math.isfinite(value)]
        size = abs(mean) if math.isfinite(mean) and mean else max(sizes, default=0)
        margin = min((m for m in (mean - low, high - mean) if m > 1e-12 * size), default=math.inf)
        if math.isfinite(high - low) and margin < math.inf:
            margin = (high - low) / 2
        last = _power(margin) - 1 if margin < math.inf else _power(size) - 3
        if self.quantity.is_threshold and self.quantity.samples.iloc[0].solve.is_whole:
            last = max(last, 0) if margin < math.inf else 0
        elif margin == math.inf and float(mean).is_integer() and size < 1e7:
            last = 0
        power = _power(max(size, 10.0 ** (last + 1)))
        power = 0 if power in _PLAIN else power
        return power, power - last

    def _as_csv(self, mean: float, low: float, high: float) -> list[str | float]:
        power, decimals = self._digits(mean, low, high)
        suffix = f"e{power}" if power else ""
        return [
            _fixed(value, power, decimals) + suffix if math.isfinite(value) else value
            for value in (mean, low, high)
        ]

    def _entry(self, mean: float, low: float, high: float, latex: bool) -> str:
        power, decimals = self._digits(mean, low, high)
        centre, start, end = (_fixed(v, power, decimals) for v in (mean, low, high))
        if not (centre or start):
            return "--" if latex else "–"
        if not start or (centre and high - low <= 2e-12 * abs(mean)):
            text = centre
        else:
            text = f"{centre} [{start}, {end}]".strip()
        if power:
            text = f"{text if text == centre else f'({text})'} × 10^{{{power}}}"
        if latex:
            for sign, command in {"×": r"\times", "inf": r"\infty", " [": r"\;["}.items():
                text = text.replace(sign, command)
            return f"${text}$"
        raised = str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return text.replace(f"^{{{power}}}", raised).replace("inf", "∞")


def _power(value: float) -> int:
    return int(f"{value:.1e}".partition("e")[2])


def _fixed(value: float, power: int, decimals: int) -> str:
    if value != value:
        return ""
    scaled = float(Decimal(value).scaleb(-power))
    return f"{round(scaled, decimals):z.{max(decimals, 0)}f}"


def _escaped_for_latex(text: str) -> str:
    escaped = "".join(map(_latex_character, " ".join(text.split())))
    return re.sub(r"-(?=-)", "-{}", escaped)  # or two would join into a dash


def _latex_character(character: str) -> str:
    if character not in _GREEK:
        return _LATEX.get(character, character)
    name = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if character.isupper() else name.replace('epsilon', 'varepsilon')}$"


def _escaped_for_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", " ".join(text.split()))
