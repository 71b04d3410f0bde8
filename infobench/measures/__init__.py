"""Reductions over all pairs or triples of rows: distortion and μ-similarity."""
