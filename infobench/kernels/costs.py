"""What work costs, in rough nanoseconds on one thread, for choosing among methods.

A wrong entry costs time, never accuracy. Those for vector work, like a record's own costs, are for
256-bit registers, and `vector` scales them. `infobench bench -k costs_of` fits the main ones.
"""

import math

from infobench.kernels.lanes import register_bytes

# Vector work. In a tile: a multiply-add in float64, and a value's way to its place.
MULTIPLY_ADD, VALUE = 0.042, 0.3
# In the 16-bit filter: a row that a query passes, and a product of codes.
SCANNED_ROW, SCANNED_CODE = 0.03, 0.012
# A feature: to code it, and in a float64 product of two rows that come from memory.
CODING, PRODUCT_OF_ROWS = 2.0, 0.3

# Fixed costs of a step, mostly Python's.
TILE_START, MEAN_START, CLUMP_START = 1.5e4, 4e3, 4e3
FILTER_START, GROUP_START, GROUPS_START, THREAD_START = 8e4, 2e5, 1e6, 4e5
TREE_START, TREE_PREPARATION = 1e4, 3e4

# Scalar work. For a pair by the stable term, a candidate, and a value offered by a tile.
PAIR, CANDIDATE, OFFERED_VALUE = 20.0, 150.0, 0.3
# For a level of a heap, and a code that is read from memory.
HEAP_LEVEL, FETCHED_CODE = 9.0, 0.03
# For sparse tiles: an entry or a pair, and a shared coordinate besides its term.
SPARSE_ENTRY, SHARED_COORDINATE = 8.0, 6.0
# In a coordinate that two sparse rows share: the product of one feature, and of several.
SHARED_PRODUCT, SHARED_VECTOR = 1.3, 3.0
# In a tree: a node's coordinate, a row of a leaf, one of its codes, and an exact value's start.
BOX_COORDINATE, LEAF_ROW, LEAF_CODE, LEAF_VALUE = 1.5, 0.5, 0.018, 8.0
# At a chosen recall: a query's visit to a list; a sparse feature in one coordinate of a sketch, and
# in a product with a query; and an entry of two sparse rows that are laid side by side.
LIST_VISIT, SKETCHED_FEATURE, GATHERED_FEATURE, MERGED_ENTRY = 100.0, 0.15, 0.7, 4.0

# Wider registers gain less than their width, and narrower ones come in greater numbers.
_BY_REGISTER_BYTES = {16: 1.5, 32: 1.0, 64: 0.65}


def vector(nanoseconds: float) -> float:
    """The cost of vector work on this processor."""
    return nanoseconds * _BY_REGISTER_BYTES[register_bytes()]


def scan(n: float, depth: int) -> float:
    """For one query to pass n coded rows."""
    return n * vector(SCANNED_ROW + SCANNED_CODE * depth)


def selection(n: float, k: int) -> float:
    """To keep and sort the k least of n values that come in random order."""
    return HEAP_LEVEL * math.log2(k + 1) * k * (2 + math.log(max(n / k, 1)))
