"""A shop's support desk, with generated orders and customers whom a model plays."""

from dataclasses import dataclass, field
from pathlib import Path

from harnessdsl import Suite


@dataclass
class Order:
    status: str
    paid: int


ORDERS = {"A1": Order("lost", 40), "B2": Order("delivered", 25), "C3": Order("lost", 300)}

suite = Suite(tasks="tasks.jsonl", private=["refunds", "escalated"])
suite.model_user("persona")


@dataclass
class Desk:
    refunds: dict[str, int] = field(default_factory=dict)
    escalated: list[str] = field(default_factory=list)


@suite.state
def desk() -> Desk:
    return Desk()


@suite.function
def owed(order: str, state: Desk) -> int | None:
    lost = order in ORDERS and ORDERS[order].status == "lost"
    return ORDERS[order].paid if lost and order not in state.refunds else None


@suite.tool
def look_up(order: str) -> Order:
    """An order's status, and the euros paid for it."""
    if order not in ORDERS:
        raise LookupError(f"There is no order {order}.")
    return ORDERS[order]


@suite.tool
def refund(order: str, euros: int, state: Desk) -> str:
    """Pay money back to the customer."""
    state.refunds[order] = euros
    return f"Refunded {euros} euros."


def note_escalation(order: str, state: Desk) -> str:
    state.escalated.append(order)
    return "A manager will reply within a day."


@suite.tool(stand_in=note_escalation)
def escalate(order: str, reason: str, state: Desk) -> str:
    """Pass an order to a manager."""
    # This file plays the live system. A search calls only the stand-in, and so never writes to it.
    Path("runs").mkdir(exist_ok=True)
    with Path("runs/escalations.txt").open("a", encoding="utf-8") as inbox:
        print(f"{order}: {reason}", file=inbox)
    return note_escalation(order, state)


@suite.grader
def grade(task, state: Desk) -> tuple[bool, str]:
    due = Desk(task.refunds, task.escalated)
    return state == due, f"The episode left {state}, and should have left {due}."
