"""The tree of a harness. Nodes are frozen, and two trees are equal when they say the same, comments included."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from harnessdsl.language.diagnostics import Span
from harnessdsl.limits import DEFAULT_MODEL_CALLS

Kind: TypeAlias = Literal["prompt", "tools", "observation", "context", "workflow"]
KINDS: tuple[Kind, ...] = ("prompt", "tools", "observation", "context", "workflow")


class Node(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    at: InstanceOf[Span] = Field(default=Span(), repr=False, exclude=True)

    def __eq__(self, other: object) -> bool:
        pairs: list[tuple[Any, Any]] = [(self, other)]  # The deepest tree is too deep for a recursive comparison.
        while pairs:
            left, right = pairs.pop()
            if isinstance(left, Node) and type(left) is type(right):
                pairs += ((value, vars(right)[name]) for name, value in vars(left).items())
            elif isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
                pairs += zip(left, right, strict=True)
            elif isinstance(left, Node | tuple) or left != right:
                return False
        return True

    @classmethod
    def trusted(cls, **fields: Any) -> Self:
        """A node whose fields the grammar vouches for. It spares `check` the building of validators."""
        return cls.model_construct(**fields)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


N = TypeVar("N", bound=Node)


class Word(Node):
    """A name or a piece of literal text, with its own place for diagnostics."""

    value: str


# Expressions


class Expression(Node):
    pass


class Constant(Expression):
    value: bool | None


class Number(Expression):
    value: int | float


class Text(Expression):
    """Literal pieces and insertions. No piece is empty, and no two pieces are adjacent."""

    parts: tuple[str | Expression, ...] = ()
    raw: bool = False
    """Written as raw text, which the formatter keeps."""

    @classmethod
    def of(cls, literal: str) -> Self:
        return cls(parts=(literal,) if literal else ())

    @property
    def literal(self) -> str | None:
        """The text, if it has no insertions."""
        pieces = [part for part in self.parts if isinstance(part, str)]
        return "".join(pieces) if len(pieces) == len(self.parts) else None


class ListOf(Expression):
    items: tuple[Expression, ...]


class Name(Expression):
    name: str


class Attribute(Expression):
    record: Expression
    field: Word


class Index(Expression):
    container: Expression
    index: Expression


class Apply(Expression):
    function: Word
    args: tuple[Expression, ...]


class Unary(Expression):
    operator: Literal["not", "-"]
    operand: Expression


class Binary(Expression):
    operator: Literal["or", "and", "==", "!=", "<", "<=", ">", ">=", "matches", "in", "+", "-", "*", "/"]
    left: Expression
    right: Expression


class Conditional(Expression):
    then: Expression
    condition: Expression
    otherwise: Expression


# What stands on a line of its own


class Item(Node):
    keyword: ClassVar[str]

    comments: tuple[str, ...] = ()
    locked: bool = False

    @property
    def slot(self) -> str | None:
        """What a single-valued clause sets. Two items with one slot conflict, and under `+=` the later wins."""
        return None


class Single(Item):
    @property
    def slot(self) -> str:
        return self.keyword


class Guarded(Item):
    """A clause with a text, which applies when its condition holds."""

    text: Text
    when: Expression | None = None


class Body(Node):
    """What stands between braces. `closing` holds the comments after the last item."""

    items: tuple[Item, ...] = ()
    closing: tuple[str, ...] = ()

    def all(self, kind: type[N]) -> list[N]:
        return [item for item in self.items if isinstance(item, kind)]

    def one(self, kind: type[N]) -> N | None:
        return next(iter(self.all(kind)), None)


_EMPTY = Body.trusted()

# Workflow statements


class Act(Item):
    keyword = "act"


class Think(Item):
    keyword = "think"
    text: Text


class Say(Item):
    keyword = "say"
    text: Text


class Argument(Node):
    name: Word
    value: Expression


class Call(Item):
    keyword = "call"
    tool: Word
    args: tuple[Argument, ...] = ()


class Ask(Node):
    text: Text


class Delegate(Node):
    path: Word
    text: Text


class Let(Item):
    keyword = "let"
    name: Word
    value: Expression | Ask | Delegate


class If(Item):
    """`else if` is an `otherwise` that holds one If alone."""

    keyword = "if"
    condition: Expression
    then: Body
    otherwise: Body | None = None

    @property
    def chained(self) -> "If | None":
        match self.otherwise:
            case Body(items=(If(comments=()) as inner,), closing=()):
                return inner
        return None


class Repeat(Item):
    keyword = "repeat"
    times: Number
    until: Expression | None = None
    body: Body


class Break(Item):
    keyword = "break"


class Option(Item):
    keyword = "option"
    name: Word
    when: Expression | None = None
    body: Body

    @property
    def slot(self) -> str:
        return self.name.value


class Choose(Item):
    keyword = "choose"
    name: Word
    features: tuple[Expression, ...] = ()
    body: Body


class Submit(Item):
    keyword = "submit"
    value: Expression | None = None


# prompt


class System(Single):
    keyword = "system"
    text: Text


class User(Single):
    keyword = "user"
    text: Text


class Rule(Guarded):
    keyword = "rule"


class ExampleResult(Item):
    keyword = "result"
    text: Text


class ExampleAnswer(Single):
    keyword = "answer"
    text: Text


class Example(Guarded):
    keyword = "example"
    body: Body


# tools


class Protocol(Single):
    keyword = "protocol"
    name: Literal["native", "json", "xml", "fenced"]


class Describe(Single):
    keyword = "describe"
    text: Text


class Fence(Single):
    keyword = "fence"
    label: Word


class ToolClause(Item):
    tool: Word

    @property
    def slot(self) -> str:
        return f"{self.keyword} {self.tool.value}"


class Use(ToolClause):
    keyword = "use"
    alias: Word | None = None
    body: Body = _EMPTY


class Hide(ToolClause):
    keyword = "hide"


class Decoy(ToolClause):
    keyword = "decoy"
    text: Text


class Answer(Single):
    keyword = "answer"
    style: Literal["text", "prefix", "tool", "none"]
    marker: Word | None = None
    """The prefix, or the tool's name."""


class Prefill(Single):
    keyword = "prefill"
    text: Text


class Stop(Item):
    keyword = "stop"
    text: Word


class ReplyTokens(Single):
    keyword = "reply_tokens"
    amount: Number


class Effort(Single):
    keyword = "effort"
    level: Word


class Deny(Guarded):
    keyword = "deny"


# observation


class Show(Guarded):
    keyword = "show"


class Append(Guarded):
    keyword = "append"


class Clip(Single):
    keyword = "clip"
    amount: Number
    side: Literal["head", "tail", "ends"] | None = None


class Unparsed(Guarded):
    keyword = "unparsed"


# context


class Keep(Single):
    keyword = "keep"
    last: Number | None = None


class Elide(Single):
    keyword = "elide"
    text: Text
    after: Number


class Summarize(Guarded):
    keyword = "summarize"


class Remember(Item):
    keyword = "remember"
    name: Word
    value: Expression
    when: Expression | None = None


class Pin(Guarded):
    keyword = "pin"


CLAUSES: dict[Kind, tuple[type[Item], ...]] = {
    "prompt": (System, Rule, Example, User),
    "tools": (Protocol, Use, Hide, Decoy, Answer, Prefill, Stop, ReplyTokens, Effort, Deny),
    "observation": (Clip, Show, Append, Unparsed),
    "context": (Keep, Elide, Summarize, Remember, Pin),
}
"""The clauses of each block, in the order in which they are usually written."""


# The top level


class Env(Single):
    keyword = "env"
    name: Word


class Limit(Item):
    keyword = "limit"
    measure: Literal["calls", "tokens", "seconds"]
    amount: Number

    @property
    def slot(self) -> str:
        return f"limit {self.measure}"


class Require(Item):
    keyword = "require"
    name: Word
    scope: Literal["call", "request", "episode"]
    condition: Expression


class Block(Item):
    keyword = "block"
    kind: Kind
    name: str | None = None
    adds: bool = False
    body: Body = _EMPTY

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}" if self.name else self.kind

    @property
    def slot(self) -> str | None:
        return None if self.adds else self.title


class Harness(Item):
    keyword = "harness"
    name: Word
    extends: Word | None = None
    body: Body = _EMPTY
    footer: tuple[str, ...] = ()

    def block(self, kind: Kind, name: str | None = None) -> Block:
        """A block of a flattened harness; an absent one is empty, which means the defaults."""
        found = (block for block in self.body.all(Block) if (block.kind, block.name) == (kind, name))
        return next(found, None) or Block.trusted(kind=kind, name=name)

    def with_block(self, block: Block) -> Self:
        """This harness with `block` in place of its namesake, or else in its usual place."""
        items = list(self.body.items)
        if block.slot in (slots := [item.slot for item in items]):
            items[slots.index(block.slot)] = block
        else:
            later = KINDS[KINDS.index(block.kind) + 1 :]
            follows = [isinstance(item, Require) or (isinstance(item, Block) and item.kind in later) for item in items]
            items.insert([*follows, True].index(True), block)
        return self.but(body=self.body.but(items=tuple(items)))

    @property
    def call_limit(self) -> int:
        return int(self.limit("calls") or DEFAULT_MODEL_CALLS)

    def limit(self, measure: str) -> int | float | None:
        return next((limit.amount.value for limit in self.body.all(Limit) if limit.measure == measure), None)


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, in source order."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        for value in reversed(vars(node).values()):
            stack.extend(v for v in (value[::-1] if isinstance(value, tuple) else [value]) if isinstance(v, Node))


def find(node: Node, kind: type[N]) -> list[N]:
    return [found for found in walk(node) if isinstance(found, kind)]


def fields_of(name: str, roots: Iterable[Node]) -> tuple[set[str], bool]:
    """The fields that are read as `name.field`, and whether `name` is also read in any other way."""
    nodes, record = [node for root in roots for node in walk(root)], Name(name=name)
    fields = [node.field.value for node in nodes if isinstance(node, Attribute) and node.record == record]
    return set(fields), nodes.count(record) > len(fields)


def rewrite(node: N, change: Callable[[Any], Any]) -> N:
    """The tree with `change` applied to every node, children first."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(visit, value))
        if isinstance(value, Node):
            return change(value.but(**dict(zip(vars(value), map(visit, vars(value).values()), strict=True))))
        return value

    changed: N = visit(node)
    return changed
