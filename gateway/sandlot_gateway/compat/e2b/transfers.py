"""Uploads and downloads."""

from sandlot_gateway.server import routing

router = routing.router("/e2b", "E2B")
