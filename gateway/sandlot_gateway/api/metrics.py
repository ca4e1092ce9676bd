"""Metrics on the API's port, where anyone may read them."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from sandlot_core.metrics import MEDIA_TYPE, exposition
from sandlot_gateway.auth.context import Fleet

router = APIRouter(tags=["Probes"])


@router.get("/metrics", response_class=PlainTextResponse)
async def read_metrics(request: Request) -> Response:
    """For Prometheus. On a cluster, the series that name a tenant or a template are only on the metrics port."""
    fleet: Fleet = request.app.state.fleet
    is_shared = fleet.is_on_cluster or len(fleet.config.tenants) > 1
    return Response(exposition(with_tenants=not is_shared), media_type=MEDIA_TYPE)
