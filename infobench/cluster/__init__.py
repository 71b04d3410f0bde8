"""k-means under Bregman, Hellinger and Jensen–Shannon divergences."""
