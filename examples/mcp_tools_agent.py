"""An agent that hands a model the tools of a sandbox's MCP servers, through AIO's client.

pip install agent-sandbox openai
sandlot serve --single &
OPENAI_API_KEY=... python mcp_tools_agent.py "What is the heading of example.com?"
"""

import argparse
import asyncio
import json
from typing import Any

from agent_sandbox import AsyncSandbox
from openai import AsyncOpenAI

MAX_TURNS = 20


async def main(task: str, base_url: str, model: str, server: str) -> None:
    mcp, chat = AsyncSandbox(base_url=base_url).mcp, AsyncOpenAI().chat.completions
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in (await mcp.list_mcp_tools(server_name=server)).data.tools
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    messages: list[Any] = [{"role": "user", "content": task}]
    for _ in range(MAX_TURNS):
        message = (await chat.create(model=model, messages=messages, tools=tools)).choices[0].message
        if not message.tool_calls:
            print(message.content)
            return
        messages.append(message)
        for call in message.tool_calls:
            reply = await mcp.execute_mcp_tool(server, call.function.name, request=json.loads(call.function.arguments))
            text = reply.data.content[0].text if reply.data else reply.message
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    raise SystemExit(f"The model gave no answer in {MAX_TURNS} turns.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("task")
    parser.add_argument("--base-url", default="http://localhost:8080", help="or https://user:KEY@GATEWAY/s/NAME")
    parser.add_argument("--model", default="gpt-5-mini")
    parser.add_argument("--server", default="browser", help="the MCP server's name in the sandbox")
    asyncio.run(main(**vars(parser.parse_args())))
