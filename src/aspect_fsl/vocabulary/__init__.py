"""Vocabularies as they are written and encoded: the one that ships, and a user's own."""
