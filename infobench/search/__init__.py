"""The reductions to nearest rows, written once: a filter proposes pairs, exact values rank them."""
