"""``not``, ``if`` and dependencies, turned into unions."""

from typing import Any

from .keywords import Cannot, Node, asserted

_OPPOSITE = {
    "minimum": "exclusiveMaximum", "maximum": "exclusiveMinimum", "exclusiveMinimum": "maximum",
    "exclusiveMaximum": "minimum",
}  # fmt: skip
_COUNTED = {"Length": "string", "Items": "array", "Properties": "object"}


def _breaking(keyword: str, value: Any) -> list[Any]:
    if keyword in _OPPOSITE:
        return [{"type": "number", _OPPOSITE[keyword]: value}]
    if kind := _COUNTED.get(keyword[3:]):
        if keyword.startswith("max"):
            return [{"type": kind, f"min{keyword[3:]}": value + 1}]
        return [{"type": kind, f"max{keyword[3:]}": value - 1}] if value > 0 else []
    match keyword:
        case "required":
            return [{"type": "object", "properties": {name: False}} for name in value]
        case "properties":
            return [
                {"type": "object", "required": [name], "properties": {name: {"not": value[name]}}} for name in value
            ]
        case "not":
            return [value]
        case "allOf":
            return [{"not": inner} for inner in value]
        case "anyOf":
            return [{"allOf": [{"not": inner} for inner in value]}]
    raise Cannot


def is_exclusion(schema: Any) -> bool:
    """Whether a negated schema only names values or types, which can be taken out of what is left."""
    return isinstance(schema, dict) and asserted(schema) in ({"enum"}, {"const"}, {"type"})


def negated(schema: Any, definitions: dict[str, Any]) -> list[Any]:
    """Schemas whose union is all that ``schema`` rejects."""
    if not isinstance(schema, dict):
        return [] if schema else [True]
    found: list[Any] = []
    for keyword in (keyword for keyword in schema if keyword in asserted(schema)):
        if keyword == "$ref":
            found.append({"not": definitions[schema[keyword].rpartition("/")[2]]})
        else:
            own = {keyword: schema[keyword]}
            found += [{"not": own}] if is_exclusion(own) else _breaking(keyword, schema[keyword])
    return found


def conditions(node: Node, is_recent: bool) -> list[list[Any]]:
    """For a node's ``if`` and each of its dependencies, the schemas of which a value must satisfy one."""
    found: list[list[Any]] = []
    if "if" in node:
        test = node["if"]
        found.append([{"allOf": [test, node.get("then", True)]}, {"allOf": [{"not": test}, node.get("else", True)]}])
    if not is_recent and node.keys() & {"dependentRequired", "dependentSchemas", "prefixItems"}:
        raise Cannot  # that draft ignores them, which its author may not know
    for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
        for name, needs in node.get(keyword, {}).items():
            wanted = {"required": needs} if isinstance(needs, list) else needs
            found.append([{"type": "object", "allOf": [{"required": [name]}, wanted]}, {"properties": {name: False}}])
    return found
