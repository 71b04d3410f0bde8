"""Exact and (1 + ε)-approximate nearest neighbours."""
