"""The `sandbox` server: our own tools, in one sandbox."""

from dataclasses import dataclass
from typing import Any

from mcp.types import CallToolResult, Tool

from sandlot.errors import NotFoundError
from sandlot.models.spelling import suggestion
from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.tools import code_tools, file_tools, process_tools, screen_tools
from sandlot_gateway.mcp.tools.actions import SandboxAction
from sandlot_gateway.mcp.tools.preview_tool import GetPreviewUrl, IssueTicket

_MODULES = (code_tools, file_tools, process_tools, screen_tools)
ACTIONS: dict[str, type[SandboxAction | GetPreviewUrl]] = {
    **{action.tool_name: action for module in _MODULES for action in module.ACTIONS},
    GetPreviewUrl.tool_name: GetPreviewUrl,
}


@dataclass(frozen=True)
class OwnServer:
    link: Link
    has_screen: bool
    issue_ticket: IssueTicket

    async def tools(self) -> list[Tool]:
        return [
            action.described() for action in ACTIONS.values() if self.has_screen or action not in screen_tools.ACTIONS
        ]

    async def call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        if tool not in ACTIONS:
            raise NotFoundError(
                f'There is no tool "{tool[:80]}".{suggestion(tool, ACTIONS)} The tools are: {", ".join(ACTIONS)}.'
            )
        return await content.or_failure(self._run(ACTIONS[tool], arguments))

    async def _run(self, kind: type[SandboxAction | GetPreviewUrl], arguments: dict[str, Any]) -> CallToolResult:
        action = kind.parse(arguments)
        if isinstance(action, GetPreviewUrl):
            return await action.run(self.link, self.issue_ticket)
        return await action.run(self.link)
