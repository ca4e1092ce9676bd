"""envd's Process service."""

from sandlot_gateway.server import routing

router = routing.router("/e2b/process.Process", "E2B")
