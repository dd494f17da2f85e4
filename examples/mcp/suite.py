"""Generated questions, and the tools of the MCP server beside this file."""

import sys

from harnessdsl import Suite, graders

suite = Suite(
    tasks=[
        {"id": "tides", "question": "Which shelf has Tides of Arlen?", "answer": "K4"},
        {"id": "almanac", "question": "Where is the almanac?", "answer": "M2"},
        {"id": "winter", "question": "Where is the book about Corve?", "answer": "R9"},
    ]
)
suite.grader(graders.contains())

# sys.executable is the Python that runs harnessdsl, and so has the `mcp` package, whatever is on PATH.
# Each episode starts its own server, whose catalogue is only in memory, so every tool is safe to run again.
suite.mcp([sys.executable, "server.py"], safe=True)
