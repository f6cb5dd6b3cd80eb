"""The suite's definitions as a JSON Schema, widened to the short forms that a file may use."""

from typing import Any

from robustbench_lite.contract.plugins import NORMS
from robustbench_lite.suite.schema import KNOWLEDGE, SuiteSchema

_FRACTION = {"type": "string", "pattern": r"^[-+]?[\d.]+([eE][-+]?\d+)?(\s*/\s*[\d.]+)?$"}
_CHOICES = {"Norm": list(NORMS), "Knowledge": list(KNOWLEDGE)}


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_widened(SuiteSchema.model_json_schema())}


def _widened(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_widened, node))
    if not isinstance(node, dict):
        return node
    if choices := _CHOICES.get(str(node.get("title"))):
        node = node | ({"items": {"enum": choices}} if "items" in node else {"enum": choices})
    node = {key: _widened(value) for key, value in node.items()}
    if node.get("properties", {}).pop("params", None):
        node["additionalProperties"] = True
    if node.get("title") == "Ref":
        return {"anyOf": [{"type": "string"}, node]}
    if node.get("type") == "array":
        return {"anyOf": [node["items"], node]}
    return {"anyOf": [node, _FRACTION]} if node.get("type") == "number" else node
