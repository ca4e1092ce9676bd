"""A stdio MCP server for SQLite that tests upload into a sandbox: `python3 sql_mcp_server.py [DATABASE]`.

Its database is in memory by default, so a table that lasts shows that the process did.
"""

import json
import sqlite3
import sys

TOOLS = [
    {
        "name": "query",
        "description": "Run one SQL statement, and give its rows as JSON.",
        "inputSchema": {"type": "object", "properties": {"sql": {"type": "string"}}, "required": ["sql"]},
    },
    {"name": "list_tables", "description": "Name the tables.", "inputSchema": {"type": "object"}},
]


def call(database, name, arguments):
    sql = arguments.get("sql", "") if name == "query" else "select name from sqlite_master where type = 'table'"
    try:
        return {"content": [{"type": "text", "text": json.dumps(database.execute(sql).fetchall())}]}
    except sqlite3.Error as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def answer(database, method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "sql", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call" and params["name"] in [tool["name"] for tool in TOOLS]:
        return {"result": call(database, params["name"], params.get("arguments") or {})}
    return {"error": {"code": -32601, "message": "No such method or tool"}}


def main():
    database = sqlite3.connect(sys.argv[1] if sys.argv[1:] else ":memory:", isolation_level=None)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            reply = answer(database, request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
