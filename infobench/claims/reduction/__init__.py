"""Dimensionality reduction: random projections, the cap, and maps between simplices."""
