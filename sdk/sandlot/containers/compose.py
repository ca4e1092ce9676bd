"""Turn a compose document of one service into a spec, and refuse by name what a sandbox cannot do."""

import os
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from sandlot.containers.compose_files import read_env_file
from sandlot.containers.spec import Build, ContainerSpec, Healthcheck, Reach
from sandlot.errors import InvalidRequestError, describe_invalid
from sandlot.models.fields import DURATION, Cores, Memory, Name, Request
from sandlot.models.sandboxes import Network, Processes, Resources

_OFF = ("false", "no", "off", "0")


def _as_words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_variables(value: object) -> object:
    """A name with no value takes this process's, if it has one."""
    if isinstance(value, list):
        value = {name: text if equals else None for name, equals, text in (str(each).partition("=") for each in value)}
    if not isinstance(value, dict):
        return value
    found = {name: os.environ.get(str(name)) if text is None else text for name, text in value.items()}
    return {name: str(text).lower() if type(text) is bool else text for name, text in found.items() if text is not None}


def _in_dockers_units(value: object) -> object:
    """Its `512m` is megabytes."""
    return f"{value}b" if isinstance(value, str) and value.lower().endswith(tuple("kmgt")) else value


def _as_count(value: object) -> object:
    """-1 is no limit."""
    return None if value in (-1, "-1") else int(value) if isinstance(value, str) and value.isdecimal() else value


_Count = Annotated[Processes | None, BeforeValidator(_as_count)]
_Words = Annotated[list[str], BeforeValidator(_as_words)]
_Variables = Annotated[dict[str, str], BeforeValidator(_as_variables)]
_Size = Annotated[Memory, BeforeValidator(_in_dockers_units)]
_Seconds = Annotated[float, DURATION]


class _Section(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    harmless: ClassVar[Collection[str]] = ()
    """Fields that change nothing for the code in a sandbox."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_the_rest(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = {*cls.model_fields, *cls.harmless}
        given = [str(name) for name, value in data.items() if value and str(value).lower() not in _OFF]
        if names := [name for name in given if name not in known and not name.startswith("x-")]:
            raise ValueError(f"Sandlot does not support {', '.join(names)}")
        return {name: value for name, value in data.items() if value is not None}


class _Build(_Section):
    harmless = ("pull", "labels", "tags", "cache_from", "cache_to")
    context: str = "."
    dockerfile: str = "Dockerfile"
    args: _Variables = Field(default_factory=dict)
    no_cache: bool = False


class _Healthcheck(_Section):
    harmless = ("start_interval",)
    test: str | list[str] = ""
    interval: _Seconds = 30
    timeout: _Seconds = 30
    start_period: _Seconds = 0
    retries: int = 3
    disable: bool = False


class _Limits(_Section):
    cpus: Cores | None = None
    memory: _Size | None = None
    pids: _Count = None


class _Reservations(_Section):
    harmless = ("cpus", "memory")


class _Resources(_Section):
    limits: _Limits = Field(default_factory=_Limits)
    reservations: _Reservations | None = None


class _Deploy(_Section):
    resources: _Resources = Field(default_factory=_Resources)


class _Service(_Section):
    harmless = (
        *("init", "tty", "stdin_open", "restart", "stop_grace_period", "stop_signal", "pull_policy"),
        *("container_name", "labels", "logging", "expose", "mem_reservation", "memswap_limit"),
    )
    image: str | None = None
    build: Annotated[_Build, BeforeValidator(lambda v: {"context": v} if isinstance(v, str) else v)] | None = None
    platform: str = ""
    entrypoint: _Words | None = None
    command: _Words | None = None
    working_dir: str | None = None
    user: str | None = None
    environment: _Variables = Field(default_factory=dict)
    env_file: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    healthcheck: _Healthcheck = Field(default_factory=_Healthcheck)
    cpus: Cores | None = None
    mem_limit: _Size | None = None
    pids_limit: _Count = None
    deploy: _Deploy = Field(default_factory=_Deploy)
    network_mode: Literal["none", "bridge"] | None = None
    networks: list[str] | dict[str, Any] = Field(default_factory=list)


class _Network(_Section):
    harmless = ("name", "driver", "labels")
    internal: bool = False


class _Reach(Network):
    packages: bool = False
    """Not strict, since a compose file's values are text."""


class _Extension(Request):
    template: Name | None = None
    network: _Reach | None = None


class _Document(_Section):
    harmless = ("version", "name")
    services: dict[str, _Service]
    networks: dict[str, _Network | None] = Field(default_factory=dict)
    extension: _Extension = Field(default_factory=_Extension, alias="x-sandlot")

    @model_validator(mode="before")
    @classmethod
    def _has_one_service(cls, data: object) -> object:
        services = data.get("services") if isinstance(data, dict) else None
        if not services:
            raise ValueError("it has no services")
        if isinstance(services, dict) and len(services) > 1:
            raise ValueError(f"Sandlot runs one service, and this has {len(services)}: {', '.join(map(str, services))}")
        return data


def translate(document: object, folder: Path, source: str, template: str) -> tuple[str, ContainerSpec]:
    """The service's name and spec. Paths start at `folder`, and `source` names the document in errors."""
    try:
        parsed = _Document.model_validate(document)
        [(name, service)] = parsed.services.items()
        files = [read_env_file(folder / each) for each in service.env_file]
    except ValidationError as error:
        raise InvalidRequestError(f"{source}: {describe_invalid(error.errors())}.") from None
    except OSError as error:
        raise InvalidRequestError(f"{source}: cannot read the env_file {error.filename}: {error.strerror}.") from None
    limits = service.deploy.resources.limits
    return name, ContainerSpec(
        template=parsed.extension.template or template,
        image=service.image,
        build=_build(service.build, folder) if service.build else None,
        platform=service.platform,
        env={key: value for each in (*files, service.environment) for key, value in each.items()},
        workdir=service.working_dir,
        user=service.user,
        entrypoint=service.entrypoint,
        command=service.command,
        healthcheck=_healthcheck(service.healthcheck),
        resources=Resources(
            cpu=service.cpus or limits.cpus,
            memory=service.mem_limit or limits.memory,
            processes=service.pids_limit or limits.pids,
        ),
        network=_network(service, parsed),
    )


def _build(build: _Build, folder: Path) -> Build:
    context = folder / build.context
    return Build(context, context / build.dockerfile, tuple(sorted(build.args.items())), build.no_cache)


def _healthcheck(check: _Healthcheck) -> Healthcheck | None:
    kind, *words = ["CMD-SHELL", check.test] if isinstance(check.test, str) else check.test or ["NONE"]
    if check.disable or not any(words):
        return None
    command = words if kind == "CMD" else " ".join(words)
    return Healthcheck(command, check.interval, check.timeout, check.start_period, check.retries)


def _network(service: _Service, document: _Document) -> Reach:
    if own := document.extension.network:
        return Network(allow=own.allow, packages=own.packages)
    if service.network_mode:
        return "public" if service.network_mode == "bridge" else Network()
    joined = [document.networks.get(name) for name in service.networks or ["default"]]
    return Network() if all(each and each.internal for each in joined) else "public"
