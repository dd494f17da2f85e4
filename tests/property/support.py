from pathlib import Path

from harnessdsl.language.checker import check, errors
from harnessdsl.language.loader import read_program
from harnessdsl.signature import Signature, Tool
from harnessdsl.testing.properties import check_properties


def tool(name, fields=(), **properties):
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    return Tool(name, "", {"type": "object", "properties": properties, "required": list(properties)}, fields)


SHOP = Signature(
    tools=(
        tool("sql", query="string"),
        tool("shell", command="string"),
        tool("lookup", ("status",), customer="string"),
        tool("refund", amount="number", currency={"enum": ["USD", "EUR"]}),
        tool("email", to="string", body="string"),
    ),
    task_fields=("customer", "allowance", "password"),
    functions={"risky": range(1, 2)},
)


def explore(source, signature=SHOP, path=Path("shop.harness"), tasks=(), shrinks=False, **options):
    program = read_program(path, f"harness shop {{\n{source}\n}}")
    assert not errors(found := check(program, signature)), "\n".join(map(str, found))
    return check_properties(program, signature, tasks, shrinks=shrinks, **options)


def broken(result):
    return [failure.name for failure in result.failures]
