"""Generated trips between invented towns. Each takes several look-ups and a sum."""

from typing import Literal

from harnessdsl import Suite, graders

Town = Literal["Arlen", "Brock", "Corve"]
MILESTONES = {"Arlen": 0, "Brock": 14, "Corve": 37}
ROOMS = {"Arlen": 55, "Brock": 80, "Corve": 62}

suite = Suite(
    tasks=[
        {"id": "two-nights", "question": "I go from Arlen to Brock and stay 2 nights.", "answer": "174"},
        {"id": "return", "question": "I go from Brock to Corve, stay 1 night, and go back.", "answer": "108"},
        {"id": "three-nights", "question": "I go from Corve to Arlen and stay 3 nights.", "answer": "202"},
        {"id": "tour", "question": "I go from Arlen to Brock, then Corve, with a night in each.", "answer": "179"},
    ]
)
suite.grader(graders.numeric())


@suite.tool
def fare(start: Town, end: Town) -> int:
    """The price of a one-way train ticket."""
    return abs(MILESTONES[start] - MILESTONES[end])


@suite.tool
def room(town: Town) -> int:
    """The price of one night in a town."""
    return ROOMS[town]
