"""What all of E2B's request bodies have in common."""

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel


class Body(BaseModel):
    """A null stands for the default. A field that we lack is refused, unless it is false or empty."""

    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_only(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        known = {field.alias for field in cls.model_fields.values()}
        if lacking := next((name for name, value in given.items() if value and name not in known), None):
            raise ValueError(f"{lacking[:40]} is not supported by Sandlot. See docs/e2b.md for what is")
        return {name: value for name, value in given.items() if value is not None}
