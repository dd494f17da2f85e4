"""The command line. Each command is a thin call into the Python API."""


def main() -> None:
    from harnessdsl.cli.app import app

    app(prog_name="harnessdsl")
