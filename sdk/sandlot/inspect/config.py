"""What each form of an Inspect task's sandbox configuration means. The defaults are those of its Docker provider."""

import os
from collections.abc import Mapping
from pathlib import Path

from inspect_ai.util import ComposeConfig, is_dockerfile

from sandlot.containers import compose, compose_files
from sandlot.containers.spec import Build, ContainerSpec
from sandlot.errors import InvalidRequestError
from sandlot.models.images import ImageName
from sandlot.models.sandboxes import DEFAULT_TEMPLATE

FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]
_METADATA = "SAMPLE_METADATA_"


def read(config: object, metadata: Mapping[str, object]) -> tuple[str, ContainerSpec]:
    """The sandbox's name in Inspect, and its spec."""
    template = os.environ.get("SANDLOT_INSPECT_TEMPLATE", "").strip() or DEFAULT_TEMPLATE
    if isinstance(config, ComposeConfig):
        document = config.model_dump(by_alias=True, exclude_none=True)
        return compose.translate(document, Path.cwd(), "ComposeConfig", template)
    if not config:
        return "default", ContainerSpec(template)
    if not isinstance(config, str):
        raise InvalidRequestError(f"Give an image, a file or a ComposeConfig, and not a {type(config).__name__}.")
    path = Path(config).absolute()
    if _is_compose_file(config):
        # Inspect's own parser fills in no variables, and refuses `build.args`, which its Docker provider takes.
        variables = {_METADATA + key.replace(" ", "_").upper(): str(value) for key, value in metadata.items()}
        return compose.translate(compose_files.read(path, variables), path.parent, config, template)
    if is_dockerfile(config) or os.path.isfile(config):
        return "default", ContainerSpec(template, build=Build(path.parent, path))
    try:
        ImageName.parse(config)
    except ValueError as error:
        raise InvalidRequestError(f"{config} is no Dockerfile, compose file or image: {error}") from None
    return "default", ContainerSpec(template, image=config)


def varies_by_sample(config: object) -> bool:
    is_file = isinstance(config, str) and _is_compose_file(config) and os.path.isfile(config)
    return is_file and _METADATA.encode() in Path(str(config)).read_bytes()


def _is_compose_file(config: str) -> bool:
    return config.lower().endswith((".yaml", ".yml"))
