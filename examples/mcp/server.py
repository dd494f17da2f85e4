"""A tiny MCP server over stdio, with a catalogue of invented books."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

SHELVES = {"Tides of Arlen": "K4", "The Brock Almanac": "M2", "A Winter in Corve": "R9"}

server = MCPServer("library")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def catalogue_search(words: str) -> str:
    """The books with these words in their title, and their shelves."""
    found = [f"{title}: shelf {shelf}" for title, shelf in SHELVES.items() if words.lower() in title.lower()]
    return "\n".join(found) or "No book matches."


@server.tool()
def withdraw(title: str) -> str:
    """Remove a book from the catalogue."""
    return "Withdrawn." if SHELVES.pop(title, None) else "No book has that title."


if __name__ == "__main__":
    server.run()
