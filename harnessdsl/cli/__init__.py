"""The command line. Each command is a thin call into the Python API."""

import gc


def main() -> None:
    # Importing makes many objects and no garbage. Frozen, they are searched neither now nor at the exit.
    gc.disable()
    from harnessdsl.cli.app import app

    gc.freeze()
    gc.enable()
    app(prog_name="harnessdsl")
