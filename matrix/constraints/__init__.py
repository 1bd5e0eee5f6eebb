"""Constraints, and the corpus of them."""
