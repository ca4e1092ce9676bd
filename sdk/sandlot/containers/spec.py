"""What a framework asks for, in Docker's terms."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Network, Resources

Reach = Network | Literal["public"]
"""`public` is all that the template allows."""


@dataclass(frozen=True)
class Build:
    folder: Path
    dockerfile: Path
    args: tuple[tuple[str, str], ...] = ()
    no_cache: bool = False


@dataclass(frozen=True)
class Healthcheck:
    command: str | list[str]
    interval: float
    timeout: float
    start_period: float
    retries: int


@dataclass(frozen=True)
class ContainerSpec:
    """With no `image` and no `build`, it has the template's image. None stands for what the Dockerfile says."""

    template: str = DEFAULT_TEMPLATE
    image: str | None = None
    build: Build | None = None
    platform: str = ""
    env: dict[str, str] = field(default_factory=dict)
    workdir: str | None = None
    user: str | None = None
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    healthcheck: Healthcheck | None = None
    resources: Resources = field(default_factory=Resources)
    network: Reach = field(default_factory=Network)
    needs_root: bool = False
    """Otherwise it has root only if the template allows that."""
