"""Generated questions about an invented country. Each takes two pages to answer."""

from harnessdsl import Suite

PAGES = {
    "Arlen": "Arlen is a town on the river Sull.",
    "Brock": "Brock is a town on the river Tavin.",
    "Sull": "The Sull rises on Mount Orra and flows into Lake Imber.",
    "Tavin": "The Tavin rises on Mount Keth and flows into Lake Dunmere.",
}

suite = Suite(
    tasks=[
        {"id": "arlen-lake", "question": "Which lake does Arlen's river flow into?", "answer": "Lake Imber"},
        {"id": "brock-lake", "question": "Which lake does Brock's river flow into?", "answer": "Lake Dunmere"},
        {"id": "arlen-peak", "question": "On which mountain does Arlen's river rise?", "answer": "Mount Orra"},
        {"id": "brock-peak", "question": "On which mountain does Brock's river rise?", "answer": "Mount Keth"},
    ]
)


@suite.tool
def read(title: str) -> str:
    """The encyclopedia's page with this title."""
    if title not in PAGES:
        raise LookupError(f"There is no such page. The titles are: {', '.join(PAGES)}.")
    return PAGES[title]
