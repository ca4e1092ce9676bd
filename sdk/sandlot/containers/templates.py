"""Fit what a container asks for to what its template allows."""

import functools
import logging

from sandlot import ceilings
from sandlot.containers.spec import Reach
from sandlot.errors import SandboxStartError
from sandlot.models.fields import amount
from sandlot.models.sandboxes import Network, Resources
from sandlot.models.templates import TemplateInfo

_log = logging.getLogger(__name__)


async def find(name: str) -> TemplateInfo:
    found = await ceilings.templates()
    if name not in found:
        raise SandboxStartError(f'There is no template "{name}". Choose one of: {", ".join(found)}.')
    return found[name]


def limits(template: TemplateInfo, wanted: Resources) -> dict[str, str | int]:
    """Those below the template's. Tasks often ask for far more than they use, so more is no error."""
    lower = {}
    for name, value in wanted.to_json().items():
        most = template.resources[name]
        if amount(str(value)) < amount(most):
            lower[name] = value
        elif amount(str(value)) > amount(most):
            _warn_once(
                f'A task asks for {name} {value}, and gets {most}, the most that the template "{template.name}" '
                "allows. For more, choose or add a larger template."
            )
    return lower


def network(template: TemplateInfo, wanted: Reach) -> dict[str, object]:
    return ((template.network or Network()) if wanted == "public" else wanted).to_json()


@functools.cache
def _warn_once(text: str) -> None:
    _log.warning(text)
