"""μ-similarity."""
