"""guiderail beside llguidance, xgrammar and outlines-core. See docs/benchmarks.md."""
