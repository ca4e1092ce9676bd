"""The base classes and checked field types that every model shares."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StrictFloat,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from sandlot.models import units
from sandlot.models.docstrings import field_docstrings
from sandlot.models.spelling import refuse_unknown_fields

NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
QUANTITY_PATTERN = r"^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$"
_MAX_ENV = 256
MAX_NAME_LENGTH = 63
MAX_TIMEOUT_SECONDS = 86_400
_UNITS: dict[str | None, Decimal] = {
    None: Decimal(1),
    "m": Decimal("0.001"),
    **{unit: Decimal(1000**power) for power, unit in enumerate("kMGT", 1)},
    **{f"{unit}i": Decimal(1024**power) for power, unit in enumerate("KMGT", 1)},
}


class Model(BaseModel):
    """camelCase in JSON and YAML, snake_case in Python. Fields from a newer release are ignored."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        for name, text in field_docstrings(cls).items():
            if field := cls.__pydantic_fields__.get(name):
                field.description = text

    def to_json(self) -> dict[str, Any]:
        """The fields that have a value, as they are written in a resource or a request."""
        return self.model_dump(mode="json", exclude_none=True)


class Request(Model):
    """What a user writes. An unknown field is refused by name, with the nearest one that is known."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, data: object) -> object:
        return refuse_unknown_fields(cls, data)


def amount(quantity: str) -> Decimal:
    """The number of cores or bytes in a Kubernetes quantity such as `500m` or `1Gi`."""
    if not (match := re.fullmatch(QUANTITY_PATTERN, quantity)):
        raise ValueError(f"{quantity[:40]!r} is not a quantity; write one such as 500m, 2, 512Mi or 1Gi")
    return Decimal(match[1]) * _UNITS[match[3]]


def _at_least(floor: str, quantity: str, advice: str = "") -> str:
    if amount(quantity) < amount(floor):
        raise ValueError(f"{quantity} is less than the smallest allowed, {floor}{advice}")
    return quantity


def _check_cores(floor: str, text: str) -> str:
    # A stored resource may have any of Kubernetes's units. But 500M is a slip for 500m, not a wish for millions.
    is_quantity = re.fullmatch(QUANTITY_PATTERN, text) and not text.endswith("M")
    return _at_least(floor, text if is_quantity else units.cores(text))


def _check_size(floor: str, text: str) -> str:
    quantity, advice = units.size(text), ""
    if quantity.endswith("m"):
        advice = f", since m means thousandths of a byte; write {quantity[:-1]}Mi"
    elif quantity[-1].isdigit():
        advice = f", since a bare number is bytes; write {quantity}Mi or {quantity}Gi"
    return _at_least(floor, quantity, advice)


def _quantity(form: str, floor: str, check: Callable[[str, str], str]) -> tuple[AfterValidator, WithJsonSchema]:
    schema = {"type": ["string", "number"], "format": form, "formatMinimum": floor}
    return AfterValidator(partial(check, floor)), WithJsonSchema(schema, mode="validation")


def _number_as_text(value: object) -> object:
    return str(round(value, 9)) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _env_value(value: object) -> object:
    if type(value) is int:
        return str(value)
    if value is None or isinstance(value, bool | float | date):
        raise ValueError('must be text, so quote it, as in "true" or "1.10". Unquoted, its spelling is lost')
    return value


def _as_seconds(value: object) -> object:
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}"
    return units.seconds(value) if isinstance(value, str) else value


def _check_name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH or not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("a name is 1 to 63 lowercase letters, digits and hyphens, with no hyphen first or last")
    return name


def _check_no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _count_env(env: object) -> object:
    """`max_length` is checked only after each value, and describing a great many bad ones takes long."""
    if isinstance(env, dict) and len(env) > _MAX_ENV:
        raise ValueError(f"must have at most {_MAX_ENV} items")
    return env


def check_env(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name:
            raise ValueError(f"{name[:40]!r} cannot be the name of an environment variable")
        if "\0" in value or len(name.encode()) + len(value.encode()) > 128_000:
            raise ValueError(f"the value of {name[:40]} must be under 128 kB and hold no NUL character")
    return env


def _check_variables(variables: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in variables:
        if not name.isidentifier():
            raise ValueError(f"the key {name[:40]!r} cannot be the name of a Python variable")
    return variables


_Quantity = Annotated[str, BeforeValidator(_number_as_text)]
Cores = Annotated[_Quantity, *_quantity("cores", "10m", _check_cores)]
Memory = Annotated[_Quantity, *_quantity("size", "16Mi", _check_size)]
Disk = Annotated[_Quantity, *_quantity("size", "1Mi", _check_size)]
Duration = float | str | timedelta
DURATION = BeforeValidator(_as_seconds)
"""A field of seconds that has this also takes text such as `10m`, and a timedelta."""
Name = Annotated[
    str, AfterValidator(_check_name), Field(json_schema_extra={"pattern": NAME_PATTERN, "maxLength": MAX_NAME_LENGTH})
]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=64)]
Argument = Annotated[str, AfterValidator(_check_no_nul)]
Path = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_check_no_nul)]
EnvValue = Annotated[
    str, BeforeValidator(_env_value), WithJsonSchema({"type": ["string", "integer"]}, mode="validation")
]
Env = Annotated[dict[str, EnvValue], Field(max_length=_MAX_ENV), BeforeValidator(_count_env), AfterValidator(check_env)]
Variables = Annotated[dict[str, JsonValue], AfterValidator(_check_variables)]
Timeout = Annotated[StrictFloat, Field(gt=0, le=MAX_TIMEOUT_SECONDS), DURATION]
