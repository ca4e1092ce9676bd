"""The tenant's templates, and the state of their pools."""

from sandlot.models.templates import TemplateList
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.server import routing

router = routing.router("/api/v1/templates", "Tenant")


@router.get("")
async def list_templates(caller: Caller) -> TemplateList:
    return TemplateList(items=list(caller.templates().values()))
