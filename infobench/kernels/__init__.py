"""Compilation and caching, vector arithmetic, and threads."""
