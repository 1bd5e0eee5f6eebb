"""The host's side of the pipe to a cell: starting servers, steering them, and telling what their failures mean."""

from .client import Agent
from .server import OverBudget, Server, serve
from .steering import steer
from .writing import Delivery, wander

__all__ = ["Agent", "Delivery", "OverBudget", "Server", "serve", "steer", "wander"]
