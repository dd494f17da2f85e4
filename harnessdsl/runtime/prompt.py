"""The opening messages, which are rendered once and always stay."""

from collections.abc import Sequence

from harnessdsl.runtime.clauses import Clauses, Example, ShownCall, evaluate
from harnessdsl.runtime.toolbox import Toolbox
from harnessdsl.runtime.vocabulary import Message, Steps


def opening_messages(clauses: Clauses, toolbox: Toolbox, earlier: Sequence[Message]) -> Steps[list[Message]]:
    """The system message, the examples, the task's earlier messages and the user message."""
    system = yield from evaluate(clauses.system())
    rules = yield from evaluate(clauses.rules())
    examples = yield from evaluate(clauses.examples())
    user = yield from evaluate(clauses.user())
    instructions = "\n".join(filter(None, [system, *rules]))
    messages = []
    for example in examples:
        if not any(isinstance(step, ShownCall) and step.name in toolbox.style.hidden for step in example.steps):
            messages += _demonstration(example, toolbox)
    manual = toolbox.manual() if toolbox.in_text else ""
    placed = any(manual in text for text in [instructions, user, *(message.text for message in messages)])
    paragraphs = [instructions, *(m.text for m in earlier if m.role == "system"), "" if placed else manual]
    head = [Message("system", "\n\n".join(filter(None, paragraphs)))] if any(paragraphs) else []
    return [*head, *messages, *(message for message in earlier if message.role != "system"), Message("user", user)]


def _demonstration(example: Example, toolbox: Toolbox) -> list[Message]:
    messages = [Message("user", example.question)]
    for step in example.steps:
        if isinstance(step, ShownCall):
            messages += toolbox.shown_call(toolbox.call(step.name, step.args), step.result)
        else:
            messages.append(Message("assistant", step))  # The view joins it to the message that follows.
    return messages if example.answer is None else messages + toolbox.shown_answer(example.answer)
