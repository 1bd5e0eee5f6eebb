"""Strings, tool calls and reasoning, put to a server whose worker writes what it is told."""

from .calling import Calls, steer_calls
from .strings import steer
from .writing import Delivery, wander

__all__ = ["Calls", "Delivery", "steer", "steer_calls", "wander"]
