"""Short, stable names for values."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A name for some JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
