"""The command line. Each command is a thin call into the Python API."""

import gc


def main() -> None:
    gc.set_threshold(50_000)  # Start-up makes many objects and no garbage.
    from harnessdsl.cli.app import app

    app(prog_name="harnessdsl")
