"""A result folder: the store, and what is exported from it."""
