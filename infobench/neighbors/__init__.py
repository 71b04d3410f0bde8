"""Nearest neighbours: exact, within 1 + ε, or at a chosen recall."""
