"""Where an index is kept. A store holds rows, and knows nothing of aspects."""
