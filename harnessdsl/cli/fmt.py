from pathlib import Path
from typing import Annotated

import typer

import harnessdsl
from harnessdsl.cli.command import BAD_INPUT, FAILED, Files, command
from harnessdsl.cli.output import Output
from harnessdsl.errors import InputError
from harnessdsl.language.diagnostics import CheckError


@command()
def fmt(
    files: Files,
    output: Output,
    check: Annotated[bool, typer.Option("--check", help="Change nothing; exit 1 if a file would change.")] = False,
) -> int:
    """Put harnesses in canonical form, keeping their comments."""
    status, changed, failed = 0, list[Path](), list[Path]()
    for file in files:
        try:
            if harnessdsl.format_file(file, write=not check):
                changed.append(file)
                output.line(f"{file}: {'would be reformatted' if check else 'reformatted'}")
                status = max(status, FAILED * check)
        except InputError as error:
            failed.append(file)
            output.note(str(error) if isinstance(error, CheckError) else f"error: {error}")
            status = max(status, FAILED if isinstance(error, CheckError) else BAD_INPUT)
    output.data({"changed": changed, "failed": failed})
    return status
