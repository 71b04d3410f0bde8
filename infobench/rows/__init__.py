"""Checked rows of every kind, their labels and their domains."""
