"""Dimensionality reduction. Nothing is imported here, so `min_dim` loads without scikit-learn."""
