"""Tiles of divergence values, and matrices built from them."""
