"""One of our own tools is a class: its docstring is the description, and its fields are the arguments."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from mcp.types import CallToolResult, Tool, ToolAnnotations
from pydantic import BaseModel, ConfigDict, ValidationError

from sandlot.errors import InvalidRequestError, describe_invalid
from sandlot.models.spelling import suggestion
from sandlot_core.guests.link import Link

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
CHANGES = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
RUNS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=True)

_tools: dict[type, Tool] = {}


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    tool_name: ClassVar[str]
    hints: ClassVar[ToolAnnotations]

    @classmethod
    def described(cls) -> Tool:
        if cls not in _tools:
            schema = cls.model_json_schema()
            fields = {name: _plain(field) for name, field in schema["properties"].items()}
            arguments = {"properties": fields, "required": schema.get("required", []), "additionalProperties": False}
            _tools[cls] = Tool(
                name=cls.tool_name,
                title=cls.tool_name.replace("_", " ").capitalize(),
                description=" ".join(schema["description"].split()),
                input_schema={"type": "object", **arguments},
                annotations=cls.hints,
            )
        return _tools[cls]

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        try:
            # Some models send null for whatever they mean to leave out.
            return cls.model_validate({name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            takes = ", ".join(cls.model_fields) or "no arguments"
            unknown = next((name for name in arguments if name not in cls.model_fields), "")
            advice = f"{cls.tool_name} takes {takes}.{suggestion(unknown, cls.model_fields)}"
            raise InvalidRequestError(f"{describe_invalid(error.errors())} ({advice})") from None


class SandboxAction(Action):
    @abstractmethod
    async def run(self, link: Link) -> CallToolResult: ...


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """An optional field is shown as its type alone, since not every model's API takes a union."""
    branch: dict[str, Any] = next((each for each in field.get("anyOf", ()) if each.get("type") != "null"), {})
    plain = {
        key: value for key, value in (branch | field).items() if key not in ("anyOf", "title") and value is not None
    }
    return plain | {"description": " ".join(plain["description"].split())}


def no_such_tool(name: str, names: list[str]) -> str:
    return f'There is no tool "{name[:80]}".{suggestion(name, names)} There are: {", ".join(names)}.'
