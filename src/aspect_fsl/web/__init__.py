"""The HTTP service, and the pages that it serves. It holds no search logic."""
