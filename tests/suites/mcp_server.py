"""An MCP server for the tests: over stdio, or over HTTP on the listening socket whose descriptor it is given."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("test")
notes = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def pid() -> int:
    """The server's process id."""
    return os.getpid()


@server.tool()
def note(text: str) -> int:
    notes.append(text)
    return len(notes)


@server.tool()
def picture():
    return ["A picture:", Image(data=b"\x89PNG" + bytes(96), format="png")]


@server.tool()
def refuse(context: Context) -> str:
    request = context.request_context.request
    raise ToolError(f"refused {request.headers['authorization'] if request else os.environ.get('MY_KEY')}")


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
