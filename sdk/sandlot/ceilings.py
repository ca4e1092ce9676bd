"""Compare what a sandbox asks for with what its template allows, to explain or to avoid a refusal."""

from collections.abc import Mapping

from sandlot.connection import Connection, parse
from sandlot.endpoint import Endpoint
from sandlot.errors import SandlotError
from sandlot.models.fields import amount
from sandlot.models.hosts import Hosts, covers
from sandlot.models.sandboxes import Network, Resources
from sandlot.models.templates import TemplateInfo, TemplateList


async def templates(url: str | None = None, api_key: str | None = None) -> dict[str, TemplateInfo]:
    reply = await Connection(Endpoint.find(url, api_key)).request("GET", "/templates")
    return {template.name: template for template in parse(TemplateList, reply).items}


async def templates_after(refusal: SandlotError) -> dict[str, TemplateInfo]:
    """The default gateway's templates, by name. If they cannot be read, the refusal is raised as it is."""
    try:
        return await templates()
    except SandlotError:
        raise refusal from None


def exceeded_limit(template: TemplateInfo, resources: Mapping[str, object] | None) -> str | None:
    """The name of the first limit that is above the template's."""
    asked = Resources.model_validate(resources or {}).model_dump(exclude_none=True)
    return next((name for name, value in asked.items() if amount(str(value)) > amount(template.resources[name])), None)


def allows_any_host(network: Network) -> bool:
    return covers(network.allow, Hosts.parse("*"))
