"""The aspects that are known in words: those of the world, and a user's own."""
