"""Rewrites an MCP tool's schema in the plain JSON Schema that every model server takes.

The result may accept more than the original. The MCP server still checks the arguments against its own.
"""

from typing import Any

Schema = dict[str, Any]

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_TOP = (*_COMBINATORS, "$ref", "enum", "const", "not")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_SCHEMAS = (*_COMBINATORS, "items", "prefixItems", "additionalProperties", "not")
_MAX_DEPTH = 32


def portable_schema(schema: Schema) -> Schema:
    """An object schema with no combinator at its top, in which every array says what its items are."""
    properties, required = _members(schema, schema, _MAX_DEPTH)
    rest = {key: value for key, value in schema.items() if key not in (*_REFUSED_AT_TOP, "required")}
    plain = rest | {"type": "object", "properties": properties} | ({"required": required} if required else {})
    portable: Schema = _with_items(plain, _MAX_DEPTH)
    return portable


def _members(schema: object, root: Schema, depth: int) -> tuple[Schema, list[str]]:
    """The properties of all of a schema's branches, and those that every valid value has."""
    if not (isinstance(schema, dict) and depth):
        return {}, []
    properties = dict(_typed(schema, "properties", dict))
    required = list(_typed(schema, "required", list))
    referred = [_referred(schema, root)] if "$ref" in schema else []
    for key in _COMBINATORS:
        branches = _typed(schema, key, list) + (referred if key == "allOf" else [])
        members = [_members(branch, root, depth // 2) for branch in branches]
        for more, needed in members:
            for name, value in more.items():
                known = properties.setdefault(name, value)
                properties[name] = known if known == value else {"anyOf": [known, value]}
            required += (name for name in needed if key == "allOf" or all(name in m[1] for m in members))
    return properties, [name for name in properties if name in required]


def _referred(schema: Schema, root: Schema) -> object:
    found: object = root
    for key in str(schema["$ref"]).split("/")[1:]:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _with_items(schema: Any, depth: int) -> Any:
    if not depth:
        return {}
    if isinstance(schema, list):
        return [_with_items(each, depth - 1) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = schema | {key: _with_items(schema[key], depth - 1) for key in _HOLD_SCHEMAS if key in schema}
    for key in _HOLD_NAMED_SCHEMAS:
        if named := _typed(schema, key, dict):
            result[key] = {name: _with_items(each, depth - 1) for name, each in named.items()}
    is_array = schema.get("type") == "array" or "array" in _typed(schema, "type", list)
    if is_array and not isinstance(result.get("items"), dict):
        result["items"] = {}
    return result


def _typed(schema: Schema, key: str, kind: type[Any]) -> Any:
    return found if isinstance(found := schema.get(key), kind) else kind()
