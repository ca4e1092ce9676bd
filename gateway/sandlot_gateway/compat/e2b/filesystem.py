"""envd's Filesystem service."""

from sandlot_gateway.server import routing

router = routing.router("/e2b/filesystem.Filesystem", "E2B")
