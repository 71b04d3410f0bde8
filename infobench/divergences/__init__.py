"""Divergence records, by family, and the checks on their input."""
