"""The agent's environment: its tools, its tasks and its grader. Put your own in their place."""

from harnessdsl import Suite, graders

suite = Suite(tasks="tasks.csv")
suite.grader(graders.contains())

STOCK = {
    "kettle": (35, 12, "B"),
    "lamp": (48, 7, "F"),
    "pillow": (19, 26, "H"),
    "clock": (23, 14, "F"),
    "mirror": (62, 5, "G"),
    "teapot": (27, 9, "B"),
    "blanket": (41, 18, "H"),
    "vase": (16, 31, "G"),
    "toaster": (54, 8, "C"),
    "candle": (6, 44, "D"),
    "basket": (13, 21, "E"),
    "broom": (11, 17, "E"),
}


@suite.tool
def look_up(item: str) -> str:
    """An item's price, stock and aisle."""
    if item not in STOCK:
        raise LookupError(f"There is no {item}. The items are: {', '.join(STOCK)}.")
    price, count, aisle = STOCK[item]
    return f"{item}: costs {price} euros, {count} in stock, aisle {aisle}"
