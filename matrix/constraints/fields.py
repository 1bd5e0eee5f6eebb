"""The names of the request fields that carry a constraint, and which releases read them."""

from enum import StrEnum
from typing import Any

from packaging.version import Version

from ..deployment.backends import STRUCTURED_OUTPUTS_SINCE
from .constraint import Constraint, Kind

NEW_FIELDS_SINCE = STRUCTURED_OUTPUTS_SINCE
OLD_FIELDS_GONE = Version("0.12.0")
RESPONSES_SCHEMA = "text.format.json_schema"
MESSAGES_SCHEMA = "output_config.format.json_schema"


class Family(StrEnum):
    """A group of fields, as ``check --field`` names it."""

    STRUCTURED_OUTPUTS = "structured_outputs"
    GUIDED = "guided"
    RESPONSE_FORMAT = "response_format"

    def field_for(self, kind: Kind) -> str | None:
        """The family's field for a kind of constraint, if it has one."""
        if self == Family.RESPONSE_FORMAT:
            return {Kind.JSON: f"{self}.json_schema", Kind.JSON_OBJECT: f"{self}.json_object"}.get(kind)
        if self == Family.GUIDED:
            return None if kind in (Kind.JSON_OBJECT, Kind.STRUCTURAL_TAG) else f"guided_{kind.form}"
        return f"{self}.{kind.form}"

    def usual_field(self, kind: Kind) -> str:
        """Where a client of this family's era puts a constraint. Every era has ``json_object`` in one place."""
        return (Family.RESPONSE_FORMAT if kind == Kind.JSON_OBJECT else self).field_for(kind) or ""


def family_label(field: str) -> str:
    """``guided_regex`` is of ``guided_*``, and ``structured_outputs.regex`` of ``structured_outputs``."""
    return "guided_*" if field.startswith("guided_") else field.partition(".")[0]


def is_read_by(field: str | None, release: Version | None) -> bool:
    """Whether a release reads a field. A build on the way to a release counts as that release."""
    if field is None or release is None:
        return True
    base = Version(release.base_version)
    if field.startswith("guided_"):
        return base < OLD_FIELDS_GONE
    return base >= NEW_FIELDS_SINCE or not field.startswith(Family.STRUCTURED_OUTPUTS)


def in_other_era(constraint: Constraint) -> str:
    """How to write a constraint in the other era's field."""
    if (constraint.field or "").startswith("guided_"):
        return f'"structured_outputs": {{"{constraint.kind.form}": ...}}'
    if constraint.kind == Kind.JSON_OBJECT:
        return '"response_format": {"type": "json_object"}'
    return f'"guided_{constraint.kind.form}": ...'


def thinking(on: bool) -> dict[str, Any]:
    """The request fields that switch a model's reasoning on or off. Chat templates differ on the name."""
    return {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}}
