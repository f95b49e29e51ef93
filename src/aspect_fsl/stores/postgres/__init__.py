"""The store that several services can share: PostgreSQL."""
