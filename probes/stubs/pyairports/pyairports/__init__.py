"""Stands in for pyairports, which outlines 0.0.43 to 0.1.0 import and no index has any more."""
