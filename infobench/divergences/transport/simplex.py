"""The network simplex method for a transport problem in whole numbers.

A basis is a spanning tree over the sinks and the sources. Each node holds the flow on the arc to
its parent, and a thread runs through the nodes in preorder. Potentials π make the reduced cost
cost[i, j] + πᵢ − πⱼ zero on the tree, and the flow is optimal once none is negative.

Nothing rounds, and every arc without flow points towards the root (Cunningham's strongly feasible
trees). So no basis comes twice, and the method ends with no tolerance and no cap on its steps.

Sinks are the nodes from 0, and sources those from `pitch`, the length of a padded row of costs.
"""

from typing import Any

import numpy as np

from infobench.divergences.transport.gaps import LANES, least_gap, place_of_gap
from infobench.kernels.compile import kernel

# A node's number. It is unsigned, which spares each look-up the test for a negative index.
type Node = Any

_LINKS = ("parent", "size", "next", "previous", "place", "listed")
# `size` is the subtree's. `listed` is a scratch list of nodes, and `place` a node's place in it.
NODE = np.dtype([("flow", np.int64), *((name, np.uint32) for name in _LINKS)], align=True)
# The largest cost. With up to 4,096 sinks, potentials then stay within 2⁶¹.
DEAREST = 1 << 49
# The potential of what is no sink, or no longer one.
ABSENT = -(1 << 62)
# The best arc of so many rows enters. More rows save fewer pivots than they cost.
_ROWS_PRICED = 3
# Without these a cost fits in 32 bits, which narrow registers can convert to floats.
_DROPPED_BITS = 19


@kernel
def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@kernel
def plant(costs: np.ndarray, nodes: np.ndarray, potentials: np.ndarray, n: int, m: int) -> np.intp:
    """Make a first tree by filling the arcs that are cheapest for their ends; returns its root.

    On entry the flows are the n supplies and m demands: above 0, and with equal sums.
    """
    pitch, height, one = np.uintp(padded(m)), padded(n), np.uintp(1)
    # Each source's cheapest arc when it last looked, which can only have grown since.
    cheapest, usual = np.zeros(height, np.int64), np.full(height, ABSENT)
    _mean_costs(costs, nodes, usual[:n], potentials[:pitch], m)
    for i in range(n):
        cheapest[i] = least_gap(costs, i * np.intp(pitch), potentials, pitch)
    for node in range(np.intp(pitch) + n):
        nodes[node].size = 1
    # Looking again has a budget, since some costs would send every source back at every step.
    sinks, done, looks, root = m, np.uintp(0), 8 * (n + m), np.uintp(0)
    while done < np.uintp(n + m - 1):
        known = least_gap(cheapest, 0, usual, height)
        row = place_of_gap(cheapest, 0, usual, height, known)
        cheapest[row] = cost = least_gap(costs, row * pitch, potentials, pitch)
        if cost - usual[row] > known and looks:
            looks -= 1
            continue
        source, sink = pitch + row, place_of_gap(costs, row * pitch, potentials, pitch, cost)
        # A tie closes the sink, so that the arc without flow will lead up from the source.
        if nodes[sink].flow <= nodes[source].flow and sinks > 1:
            child, parent, potentials[sink], sinks = sink, source, ABSENT, sinks - 1
        else:
            child, parent, usual[row], root = source, sink, ABSENT, sink
        nodes[parent].flow -= nodes[child].flow
        nodes[parent].size += nodes[child].size
        nodes[child].parent, nodes[done].listed, done = parent, child, done + one
    potentials[root] = 0
    nodes[root].next = nodes[root].previous = nodes[root].parent = root
    for step in range(n + m - 2, -1, -1):
        child = np.uintp(nodes[step].listed)
        parent = np.uintp(nodes[child].parent)
        cost = costs[(max(child, parent) - pitch) * pitch + min(child, parent)]
        potentials[child] = potentials[parent] + (cost if child < pitch else -cost)
        _link(nodes, child, nodes[parent].next)
        _link(nodes, parent, child)
    return np.intp(root)


@kernel(fastmath=("reassoc", "contract"))
def _mean_costs(
    costs: np.ndarray, nodes: np.ndarray, of_sources: np.ndarray, of_sinks: np.ndarray, m: int
) -> None:
    """Roughly, each node's cost to the other side's mass. Taking these off halves the pivots."""
    pitch, total = len(of_sinks), 0
    shares, means = np.zeros(pitch, np.float32), np.zeros(pitch, np.float32)
    for j in range(m):
        total += nodes[j].flow
    for j in range(m):
        shares[j] = nodes[j].flow / total
    for i in range(len(of_sources)):
        share, mean = np.float32(nodes[pitch + i].flow / total), np.float32(0)
        for j in range(np.uintp(pitch)):
            cost = np.float32(np.int32(costs[np.uintp(i * pitch) + j] >> _DROPPED_BITS))
            mean += shares[j] * cost
            means[j] += share * cost
        of_sources[i] = np.int64(mean) << _DROPPED_BITS
    for j in range(pitch):
        of_sinks[j] = np.int64(means[j]) << _DROPPED_BITS if j < m else ABSENT


@kernel
def improve(
    costs: np.ndarray,
    nodes: np.ndarray,
    potentials: np.ndarray,
    shape: tuple[int, int],
    row: int,
    budget: int,
) -> tuple[int, int]:
    """Pivot until the flow is optimal or the budget is spent, pricing from this row on.

    Returns the row to go on from, or −1 at the optimum, and what is left of the budget.
    """
    n, pitch = shape[0], padded(shape[1])
    block, unimproved = min(n, _ROWS_PRICED), 0
    while unimproved < n:
        best = best_row = 0
        for _ in range(block):
            reduced = least_gap(costs, row * pitch, potentials, pitch)
            reduced += potentials[np.uintp(pitch + row)]
            best_row, best = row if reduced < best else best_row, min(reduced, best)
            row = row + 1 if row + 1 < n else 0
        budget -= block * pitch
        if best == 0:
            unimproved += block
            continue
        source, unimproved = np.uintp(pitch + best_row), 0
        sink = place_of_gap(costs, best_row * pitch, potentials, pitch, best - potentials[source])
        _pivot(nodes, potentials, source, sink, best)
        if budget < 0:
            return row, budget
    return -1, budget


@kernel
def _link(nodes: np.ndarray, first: Node, second: Node) -> None:
    nodes[first].next, nodes[second].previous = second, first


@kernel
def _pivot(
    nodes: np.ndarray, potentials: np.ndarray, source: Node, sink: Node, reduced: int
) -> None:
    """Bring in the arc from source to sink, and send all that can go around its cycle."""
    apex, other = np.uintp(source), np.uintp(sink)
    while apex != other:  # the smaller subtree cannot hold the other node
        is_lower = nodes[apex].size < nodes[other].size
        above, beyond = np.uintp(nodes[apex].parent), np.uintp(nodes[other].parent)
        apex, other = above if is_lower else apex, other if is_lower else beyond
    # Of the arcs that run dry, the last one on the way round from the apex must leave.
    down, dry_down = _bottleneck(nodes, source, apex, 0)
    up, dry_up = _bottleneck(nodes, sink, apex, 1)
    if up <= down:
        amount, top, inner, outer, shift = up, dry_up, sink, source, reduced
    else:
        amount, top, inner, outer, shift = down, dry_down, source, sink, -reduced
    moved = np.intp(nodes[top].size)
    _send(nodes, outer, apex, amount, moved)
    _send(nodes, inner, apex, amount, -moved)

    node = top
    for place in range(np.uintp(moved)):
        potentials[node] += shift
        nodes[place].listed, nodes[node].place = node, place
        node = np.uintp(nodes[node].next)
    _link(nodes, nodes[top].previous, node)
    _hang(nodes, inner, top, outer, amount, moved)


@kernel
def _bottleneck(nodes: np.ndarray, node: Node, apex: Node, highest: int) -> tuple[int, Node]:
    """The least flow on every other arc from the node up, and the lowest or highest that has it."""
    least, found = -ABSENT + 1, node
    while node != apex:
        flow = nodes[node].flow
        found, least = node if flow < least + highest else found, min(flow, least)
        node = np.uintp(nodes[node].parent)
        node = np.uintp(nodes[node].parent) if node != apex else node
    return least, found


@kernel
def _send(nodes: np.ndarray, node: Node, apex: Node, amount: int, growth: int) -> None:
    """From the node up, take the amount from one arc and give it to the next."""
    while node != apex:
        nodes[node].flow -= amount
        nodes[node].size += growth
        node, amount = np.uintp(nodes[node].parent), -amount


@kernel
def _hang(nodes: np.ndarray, node: Node, top: Node, parent: Node, flow: int, moved: int) -> None:
    """Hang the subtree of `top`, which is cut out and listed, from `parent` by this node of it.

    The path from the node to `top` turns over. Each node on it is followed in the thread by what
    it had before and after the stretch of the one below. Their sizes are still short by `moved`.
    """
    tail, rest, one = np.uintp(parent), np.uintp(nodes[parent].next), np.uint32(1)
    low = high = np.uintp(nodes[node].place + np.uint32(nodes[node].size + moved))
    while True:
        first = np.uintp(nodes[node].place)
        end = first + np.uint32(nodes[node].size + moved)
        _link(nodes, tail, node)
        tail = np.uintp(nodes[low - one].listed)
        if high < end:
            _link(nodes, tail, nodes[high].listed)
            tail = np.uintp(nodes[end - one].listed)
        above, carried = np.uintp(nodes[node].parent), nodes[node].flow
        nodes[node].parent, nodes[node].flow = parent, flow
        nodes[node].size = moved - np.intp(high - low)
        if node == top:
            break
        node, parent, flow, low, high = above, node, carried, first, end
    _link(nodes, tail, rest)
