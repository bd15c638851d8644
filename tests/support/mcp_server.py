"""A real MCP server on the official SDK. It speaks stdio, or with `http` prints its port and speaks HTTP."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")


class Order(BaseModel):
    count: int


def _ask_count():
    return Elicit("How many?", Order)


@server.tool()
def add(a: int, b: int) -> str:
    """Add two numbers."""
    Path("mcp-ran").touch()
    return f"sum={a + b}"


@server.tool()
def order(wanted: Annotated[Order, Resolve(_ask_count)]) -> str:
    return f"ordered {wanted.count}"


@server.tool(name="who.am/i")
def identity(context: Context) -> str:
    header = (context.headers or {}).get("authorization")
    return (
        f"pid={os.getpid()} token={os.environ.get('SHOP_TOKEN')} key={os.environ.get('MY_KEY')} auth={header}"
    )


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def crash() -> str:
    os._exit(3)


if __name__ == "__main__" and sys.argv[1:] == ["http"]:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
elif __name__ == "__main__":
    print("A banner, which is not JSON", flush=True)
    server.run()
