"""The host's side of the pipe to a cell: starting servers, and telling what their failures mean."""

from .client import Agent
from .server import OverBudget, Server, serve

__all__ = ["Agent", "OverBudget", "Server", "serve"]
