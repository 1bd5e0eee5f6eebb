"""Results folders: records with their logs and environments. Nothing outside a folder is read or written."""

from .loading import BENCH_NAME, Results, load, load_environment
from .writing import Store

__all__ = ["BENCH_NAME", "Results", "Store", "load", "load_environment"]
