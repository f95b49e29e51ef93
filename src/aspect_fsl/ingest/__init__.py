"""From a folder, a table, an upload or another index to batches, which `Store.append` writes."""
