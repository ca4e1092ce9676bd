"""The generated resource definitions. tests/cluster/test_validation.py tries them on an API server."""

import subprocess
import sys
from typing import Annotated, Any, Literal

import pytest
from pydantic import Field, JsonValue

from sandlot.models.fields import Request
from sandlot_core.resources.crds import definitions
from sandlot_core.resources.structural_schema import structural_schema
from support.paths import ROOT


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def fields(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        yield from fields(schema[key], f"{path}[]") if key in schema else ()


@pytest.mark.parametrize("folder", ["crds", "charts/sandlot/templates/crds"])
def test_committed_definitions_match_the_models(tmp_path, folder):
    subprocess.run([sys.executable, ROOT / "scripts/write_crds.py", tmp_path], check=True)
    assert contents(ROOT / folder) == contents(tmp_path / folder), "Run scripts/crds"


@pytest.mark.parametrize("crd", definitions(), ids=lambda crd: crd["spec"]["names"]["kind"])
def test_every_field_has_a_description(crd):
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert [path for path, field in fields(schema) if not field.get("description")] == []


def test_nested_models_unions_and_bounds_become_structural():
    class Rule(Request):
        port: Annotated[int, Field(gt=0)]
        mode: Literal["tcp"] = "tcp"

    class Spec(Request):
        rules: list[Rule] | None = None
        by_name: dict[str, Rule] | None = None
        tags: set[str] | None = None
        either: int | list[str] | None = None
        values: dict[str, JsonValue] | None = None
        anything: Any = None

    rule = {
        "type": "object",
        "required": ["port"],
        "properties": {
            "port": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
            "mode": {"type": "string", "enum": ["tcp"], "default": "tcp"},
        },
    }
    free = {"x-kubernetes-preserve-unknown-fields": True}
    assert structural_schema(Spec, defaults=True)["properties"] == {
        "rules": {"type": "array", "items": rule},
        "byName": {"type": "object", "additionalProperties": rule},
        "tags": {"type": "array", "items": {"type": "string"}},
        "either": free | {"nullable": True},
        "values": free | {"type": "object"},
        "anything": free | {"nullable": True},
    }
