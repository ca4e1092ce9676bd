"""A pydantic model's JSON Schema, in the structural form that the API server takes."""

from typing import Any

from pydantic import BaseModel

from sandlot.models.fields import QUANTITY_PATTERN, amount

Schema = dict[str, Any]

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_INT_OR_STRING = "x-kubernetes-int-or-string"
# The API server refuses most other keywords. What they said is still checked, by the model in the operator.
_KEPT = (
    *("type", "enum", "pattern", "required", "minimum", "maximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)


def structural_schema(model: type[BaseModel], *, defaults: bool) -> Schema:
    """With `defaults`, the API server writes the model's plain defaults into each object."""
    root = model.model_json_schema()
    definitions = root.get("$defs", {})

    def convert(given: Schema) -> Schema:
        given = _flatten(given, definitions)
        schema: Schema = {"description": " ".join(given["description"].split())} if "description" in given else {}
        schema |= _constraints(given)
        if defaults and given.get("default") is not None:
            schema["default"] = given["default"]
        return schema | children(given)

    def children(given: Schema) -> Schema:
        if "properties" in given:
            return {"properties": {name: convert(field) for name, field in given["properties"].items()}}
        if given.get("type") == "array":
            return {"items": convert(given.get("items", {}))}
        if given.get("type") == "object":
            values = given.get("additionalProperties")
            if isinstance(values, dict) and "type" in _flatten(values, definitions):
                return {"additionalProperties": convert(values)}
            return {_PRESERVE: True}
        # Without `nullable` the API server would drop a null.
        return {} if "type" in given else {_PRESERVE: True, "nullable": True}

    return convert(root)


def _flatten(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Follow references and drop null branches. A union of several types is left with no type."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
    if "$ref" in schema:
        return _flatten(definitions[schema["$ref"].rpartition("/")[2]], definitions) | rest
    branches = [branch for branch in schema.get("anyOf", ()) if branch.get("type") != "null"]
    return _flatten(branches[0], definitions) | rest if len(branches) == 1 else rest


def _constraints(given: Schema) -> Schema:
    schema = {key: given[key] for key in _KEPT if key in given}
    if "const" in given:
        schema["enum"] = [given["const"]]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if exclusive in given:
            schema |= {bound: given[exclusive], exclusive: True}
    if isinstance(schema.get("type"), list):
        del schema["type"]
        schema |= _text_or_number(given)
    return schema


def _text_or_number(given: Schema) -> Schema:
    if not (floor := given.get("formatMinimum")):
        return {_INT_OR_STRING: True}
    quantity = {"pattern": QUANTITY_PATTERN, "maxLength": 32}
    if given["format"] == "cores":
        # Only a field of no type takes both 0.5 and 500m. CEL cannot see such a field, so it has no rule.
        return quantity | {_PRESERVE: True, "minimum": float(amount(floor))}
    rule = {
        "rule": f"type(self) == int ? self >= {int(amount(floor))} : "
        f"isQuantity(self) && !quantity(self).isLessThan(quantity('{floor}'))",
        "message": f"write a size of at least {floor}, such as 512Mi or 2Gi; "
        "m means thousandths of a byte, and a bare number is bytes",
    }
    return quantity | {_INT_OR_STRING: True, "x-kubernetes-validations": [rule]}
