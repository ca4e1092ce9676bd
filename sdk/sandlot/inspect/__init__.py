"""Inspect's sandbox provider `sandlot`. Inspect imports this through an entry point."""

from sandlot.inspect.provider import SandlotSandboxEnvironment

__all__ = ["SandlotSandboxEnvironment"]
