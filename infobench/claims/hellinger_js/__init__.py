"""Hellinger and Jensen–Shannon: their geometry, and their relations to other divergences."""
