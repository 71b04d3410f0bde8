"""Logits as a kind of row: they stand for their softmax, which is formed a block at a time."""

import math
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from infobench.kernels.arguments import number_between
from infobench.kernels.compile import kernel, readonly
from infobench.kernels.elementary import times_exp
from infobench.kernels.lanes import Lanes
from infobench.kernels.memory import allocate
from infobench.kernels.pointwise import BATCH, PADDING, Pointwise, evaluate
from infobench.kernels.routines import address_of, call_routine
from infobench.kernels.threads import run_tasks, shares
from infobench.kernels.widening import row_loader
from infobench.rows.containers import is_labelled, refuse_other_devices, unwrapped
from infobench.rows.implicit import ImplicitRows

# Expanded rows have this in place of any smaller probability but 0. Products of it stay normal.
FLOOR = 1e-200
_FLOAT64, _LOWEST = np.dtype(np.float64), -sys.float_info.max
_ENTRIES_PER_TASK = 1 << 15, 1 << 24  # at least, and at most


def _exp(x: Lanes, _: Lanes) -> Lanes:
    return times_exp(x.like(1.0), x)


EXP = Pointwise(_exp)


def logits(A: Any, temperature: float = 1.0) -> Logits:
    """softmax(A/temperature) along the last axis, without computing it.

    The result goes wherever rows on the simplex do. Log-probabilities are logits too, and −∞ is
    a zero. Entries are checked when they are used.

    Parameters
    ----------
    A : array
        NumPy, memory-mapped, or a CPU array of PyTorch or JAX. float64, float32, float16 and
        bfloat16 are not copied if the last axis is contiguous.
    temperature : float

    Examples
    --------
    >>> import infobench as ib
    >>> round(ib.kl(ib.logits([0, 0]), ib.logits([0, -2000])), 6)  # 1000 − ln 2
    999.306853
    """
    temperature = number_between(temperature, "temperature", 1e-30, 1e30)
    if isinstance(A, Logits):
        raise ValueError("A stands for a softmax already; pass the array that it was made from")
    refuse_other_devices(A, "A")
    torch = sys.modules.get("torch")
    if torch and isinstance(A, torch.Tensor) and A.layout == torch.strided:
        is_brain = A.dtype == torch.bfloat16  # which NumPy lacks
        values = np.asarray(A.detach().view(torch.uint16) if is_brain else A.detach())
        stored = "bfloat16" if is_brain else None
    elif is_labelled(A := A if hasattr(A, "__dlpack__") else unwrapped(A, "A")) or np.ma.isMA(A):
        raise ValueError(
            "logits are paired by position, and only −inf masks one; pass a plain array, such "
            "as A.to_numpy() or A.filled(-np.inf)"
        )
    else:
        values = np.asarray(A)
        stored = "bfloat16" if values.dtype.name == "bfloat16" else None
    if stored is None and not np.can_cast(values.dtype, np.float64):
        raise ValueError(f"A must be a dense array of real numbers; its dtype is {values.dtype}")
    if not values.ndim or not values.shape[-1]:
        raise ValueError(f"A has no coordinates: its shape is {values.shape}")
    if stored is None:
        dtype = values.dtype.type if values.dtype.kind == "f" else np.float64
        values = values.astype(dtype, copy=False)  # in this machine's byte order, too
    if values.strides[-1] != values.itemsize:
        values = np.ascontiguousarray(values)
    return Logits(
        values.view(np.uint16) if values.itemsize == 2 else values,
        stored or values.dtype.name,
        temperature,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Logits:
    """What `logits` returns. Indexing selects along the leading axes."""

    # 16-bit floats are kept as their bits, and `stored` names their type.
    values: np.ndarray
    stored: str
    temperature: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Logits:
        values = self.values[(*(key if isinstance(key, tuple) else (key,)), slice(None))]
        is_contiguous = values.strides[-1] == values.itemsize
        return replace(self, values=values if is_contiguous else np.ascontiguousarray(values))

    def __repr__(self) -> str:
        return f"<{self.stored} logits of shape {self.shape} at temperature {self.temperature:g}>"

    def probabilities(self) -> np.ndarray:
        """The softmax in float64, in which the smallest entries may have become 0."""
        return self.rows("A").expanded(floor=0.0)[0].reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """For functions that need probabilities."""
        expanded, raised = self.rows("A").expanded(floor=sys.float_info.min)
        if raised:
            raise ValueError(
                "this needs probabilities, and some of these logits' are too small for float64; "
                "if they may count as zeros, pass .probabilities()"
            )
        return expanded.reshape(self.shape).astype(dtype or np.float64, copy=False)

    def rows(self, name: str) -> LogitRows:
        dtype = _FLOAT64 if self.stored == "float64" else np.dtype(np.float32)
        return LogitRows(self, np.arange(math.prod(self.shape[:-1])), dtype, name)


@dataclass(frozen=True, eq=False)
class LogitRows(ImplicitRows):
    """`Rows` that are some of the source's, by their `numbers` in C order.

    Whatever reads them refuses a bad one, by its place in the argument of this `name`. The
    `dtype` is that of results. With `in_logs`, they expand to log-probabilities.
    """

    source: Logits
    numbers: np.ndarray
    dtype: np.dtype
    name: str
    in_logs: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), self.source.shape[-1]

    @property
    def buffer(self) -> np.ndarray:
        return self.source.values

    def __getitem__(self, chosen: Any) -> LogitRows:
        return replace(self, numbers=self.numbers[chosen])

    def astype(self, dtype: Any, copy: bool = False) -> LogitRows:
        return self if dtype == self.dtype else replace(self, dtype=np.dtype(dtype))

    def copy(self) -> LogitRows:
        """The same rows in a matrix of their own."""
        values = np.atleast_2d(self.source.values)[self._places]
        source = replace(self.source, values=np.ascontiguousarray(values))
        return replace(self, source=source, numbers=np.arange(len(values)))

    def dense(self) -> np.ndarray:
        return self.expanded()[0]

    def as_written(self) -> np.ndarray:
        """Two rows that differ by a constant count as distinct."""
        return self.copy().buffer

    def addresses(self) -> np.ndarray:
        values = np.atleast_2d(self.source.values)
        return values.ctypes.data + np.array(values.strides[:-1]) @ self._places

    def check(self) -> None:
        self._read(np.empty((len(self.numbers), 0)), _RAW, 0.0)

    def raw(self) -> np.ndarray:
        """The logits themselves, in float64."""
        self._read(out := np.empty(self.shape), _RAW, 0.0)
        return out

    def expanded(self, floor: float = FLOOR) -> tuple[np.ndarray, bool]:
        """Probabilities in float64, and whether any positive one was raised to the `floor`."""
        out = allocate(self.shape, np.float64, "expand fewer rows at a time")
        return out, self._read(out, _LOGS if self.in_logs else _PROBABILITIES, floor)

    @property
    def _places(self) -> tuple[np.ndarray, ...]:
        return np.unravel_index(self.numbers, self.source.shape[:-1] or (1,))

    def _read(self, out: np.ndarray, wanted: int, floor: float) -> bool:
        (count, width), source, addresses = self.shape, self.source, self.addresses()
        loader = row_loader(source.stored, _FLOAT64).address
        settings = loader, EXP.handle, width, source.temperature, wanted, floor

        def read(span: slice) -> bool:
            done, raised = _read_rows(readonly(addresses[span]), settings, out[span])
            if done < span.stop - span.start:
                self[span.start + done : span.start + done + 1]._refuse()
            return raised

        least, most = _ENTRIES_PER_TASK
        return any(run_tasks(read, shares(count, least / width, most / width)))

    def _refuse(self) -> None:
        place = [int(axis[0]) for axis in self._places][: len(self.source.shape) - 1]
        row, loader = np.empty(self.shape[1] + PADDING), row_loader(self.source.stored, _FLOAT64)
        load_row(loader.address, int(self.addresses()[0]), self.shape[1], row, np.empty(1))
        for column in np.flatnonzero(~(row[: self.shape[1]] < math.inf))[:1].tolist():
            kind = "NaN" if np.isnan(row[column]) else "+inf"
            raise ValueError(f"{self.name}{[*place, column]} is {kind}; logits are finite or −inf")
        raise ValueError(f"{self.name}{place or ''} is all −inf, so it stands for no distribution")


_RAW, _LOGS, _PROBABILITIES = range(3)


@kernel
def load_row(loader: int, address: int, width: int, row: np.ndarray, top: np.ndarray) -> bool:
    """Read a row of logits and its largest one; tell if they stand for a distribution."""
    is_bad = call_routine(loader, (address, width, address_of(row), address_of(top)))
    return not is_bad and top[0] > -math.inf and len(row) >= width


@kernel
def _read_rows(
    addresses: np.ndarray, settings: tuple[Any, ...], out: np.ndarray
) -> tuple[int, bool]:
    """Write rows as `wanted`, up to the first bad one; tell how many, and if any met the floor."""
    loader, exp, width, temperature, wanted, floor = settings
    x, powers, top = np.empty(width + PADDING), np.empty(width + PADDING), np.empty(1)
    raised = False
    for row in range(len(addresses)):
        if not load_row(loader, addresses[row], width, x, top):
            return row, raised
        total, largest = 0.0, top[0]
        for k in range(0 if wanted == _RAW else width):
            x[k] = x[k] if x[k] == -math.inf else max((x[k] - largest) / temperature, _LOWEST)
        for start in range(0, 0 if wanted == _RAW else width, BATCH):
            total += evaluate(exp, x[start:], x[start:], powers[start:], min(BATCH, width - start))
        if wanted == _PROBABILITIES:
            for k in range(width):
                share, is_masked = powers[k] * (1 / total), x[k] == -math.inf
                out[row, k] = 0.0 if is_masked else max(share, floor)
                raised |= (share < floor) & (not is_masked)
        else:
            shift = math.log(total) if wanted == _LOGS else 0.0
            for k in range(out.shape[1]):
                out[row, k] = x[k] - shift
    return len(addresses), raised
