import shlex
from pathlib import Path
from typing import Annotated

import typer

import harnessdsl
from harnessdsl.cli.command import command
from harnessdsl.cli.output import Output


@command()
def init(output: Output, folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a starter harness, environment and tasks."""
    paths = harnessdsl.init(folder)
    for path in paths:
        output.line(f"wrote {path}")
    output.line("\nNext:")
    for name in ("test", "run", "evolve"):
        output.line(f"  harnessdsl {name} {shlex.quote(str(paths[0]))}")
    output.data({"files": paths})
