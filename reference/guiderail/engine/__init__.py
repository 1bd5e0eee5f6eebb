"""The matcher: a lazily determinised Earley parser over bytes, in flat arrays. See docs/guiderail-masks.md."""
