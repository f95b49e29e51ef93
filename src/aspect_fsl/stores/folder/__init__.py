"""The store that needs no set-up."""
