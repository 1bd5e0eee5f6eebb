"""The host's side of the pipe to a cell: starting servers, steering them, and telling what their failures mean."""

from .calling import Calls, steer_calls
from .client import Agent
from .server import OverBudget, Server, serve
from .steering import steer
from .writing import Delivery, wander

__all__ = ["Agent", "Calls", "Delivery", "OverBudget", "Server", "serve", "steer", "steer_calls", "wander"]
