"""The language in words, from its definition: for a proposer, and for the manual's tables."""

from harnessdsl.functions import FUNCTIONS
from harnessdsl.language import ast
from harnessdsl.language.typecheck import NAMES

_MARKS = {"once": "", "first": " †", "every": " *"}
_OPERATORS = {
    "`(A if C else B)`": "the parentheses may be left out in a whole insertion or argument",
    "`or`, `and`, `not`": "give a boolean; the right side is read only when needed",
    "`==` `!=`": "`1 == 1.0`, but `1 != true`",
    "`<` `<=` `>` `>=`": "two numbers or two texts; otherwise false",
    "`TEXT matches PATTERN`": "searches anywhere; a pattern is literal RE2; false on `none`",
    "`A in B`, `A not in B`": "an item of a list, a part of a text or a key of a record; nothing is in `none`",
    "`+`": "also joins two texts or two lists; `none + x` is `x`",
    "`-`": "also gives the items of a list that are not in another; `LIST - none` is the list",
    "`*` `/`, then `-x`": "a whole result is shown without a fraction",
    "`.field`, `[index]`": "indexes start at 0, and a negative one counts from the end",
}
_REFERENCE = """\
A harness is `harness NAME {{ … }}`. It holds top-level lines and five optional blocks: `prompt {{ … }}`, `tools`, \
`observation`, `context` and `workflow`. Line breaks carry no meaning, and a comment starts with #.

TEXT is "one line" or \"""several lines\""", with the escapes \\n \\t \\" \\\\ \\{{. In it, {{{{ EXPRESSION }}}} \
inserts a value, and may hold quotes. r"raw text" has no escapes or insertions, and suits patterns. Values are text, \
numbers, true, false, none, lists such as ["a", "b"], and records. An expression never raises: what is missing or of \
the wrong type is none.

Clauses, by block. Those marked * or † may repeat and may end in `when CONDITION`: every * that holds applies, \
and only the first †. Tools go by the environment's names. `locked` before a clause or a block forbids changing it.
{clauses}

Workflow statements. An empty workflow acts until `answered`. `submit` and `break` are the last of their block.
{statements}

The prompt is rendered once, at the start. `examples` puts each record through `user`; an `example` is shown as it is \
written. One `act` resets `answered`, `call` and `result`, and asks the model. If the reply is truncated, has a bad \
call, or has neither a call nor a fitting answer, nothing in it runs and `unparsed` responds. Otherwise each call goes \
through rewrite, deny, require, confirm, the tool, remember, clip, show and append. Where there is a user, a reply \
without calls goes to them.

Operators, loosest first:
{operators}

Functions:
{functions}

Names:
{names}"""


def reference() -> str:
    """The whole language, as text for a model."""
    lists = {name: "\n".join(f"- {': '.join(row)}" for row in rows) for name, (_, *rows) in tables().items()}
    return _REFERENCE.format(**lists)


def tables() -> dict[str, list[tuple[str, ...]]]:
    """Each table's header and rows, in Markdown."""
    clauses = [
        (home, f"`{form}`{_MARKS[item.applies]}", meaning)
        for home in ("top", *ast.CLAUSES)
        for item in ast.ITEMS
        if item.home == home
        for form, meaning in item.help.items()
    ]
    statements = [(f"`{f}`", text) for item in ast.ITEMS if item.home == "workflow" for f, text in item.help.items()]
    return {
        "clauses": [("Block", "Clause", "Meaning"), *clauses],
        "statements": [("Statement", "Meaning"), *statements],
        "operators": [("Operators, loosest first", "Meaning"), *_OPERATORS.items()],
        "functions": [("Function", "Gives"), *((f"`{each.form}`", each.help) for each in FUNCTIONS.values())],
        "names": [("Name", "Holds"), *((f"`{name}`", holds) for name, (_, holds) in NAMES.items())],
    }
