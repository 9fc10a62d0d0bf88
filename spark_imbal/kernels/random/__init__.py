"""Reproducible chance: hashes, quotas and exact draws."""
