"""Clustering: centroids, seeding and sampling."""
