"""Strings, tool calls and reasoning, put to a server whose worker writes what it is told."""

from .calling import Calls, steer_calls
from .reasoning import lead_for
from .scripts import Intent
from .strings import steer
from .writing import Delivery, wander, write_raw

__all__ = ["Calls", "Delivery", "Intent", "lead_for", "steer", "steer_calls", "wander", "write_raw"]
