"""A collection, indexed once and searched in any aspect."""
