"""Encoding a catalog, and the feature cache."""
