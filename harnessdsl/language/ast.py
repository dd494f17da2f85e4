"""The tree of a harness, and the definition of each clause and statement.

Nodes are frozen, and two trees are equal when they say the same, comments included.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from operator import is_
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar, cast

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
    """The class variables define the language. The builder, checker, compiler, search and manual all read them."""

    keyword: ClassVar[str]
    """Also the name of its rule in the grammar, whose parts are its fields in order."""
    home: ClassVar[Kind | Literal["top"] | None] = None
    """Where it stands, unless that is inside another clause or statement."""
    applies: ClassVar[Literal["once", "first", "every"]] = "once"
    """It is given once; or it may repeat, and the first or every one whose condition holds applies."""
    hook: ClassVar[str | None] = None
    """The executor's method that it compiles to."""
    needs: ClassVar[Literal["tools", "user"] | None] = None
    """What the environment must have for it ever to apply."""
    kept: ClassVar[bool] = False
    """Whether search must keep it, even where it is not locked."""
    help: ClassVar[Mapping[str, str]] = {}
    """What each of its forms means."""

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
    home = "workflow"
    help = {"act [using MODEL]": "one turn: ask the model, read its reply, run its calls"}

    using: Word | None = None


class Think(Item):
    keyword = "think"
    home = "workflow"
    help = {"think TEXT [using MODEL]": "asks the model with no tools; the exchange joins the history"}

    text: Text
    using: Word | None = None


class Say(Item):
    keyword = "say"
    home = "workflow"
    help = {"say TEXT": "adds a user message without asking the model"}

    text: Text


class Tell(Item):
    keyword = "tell"
    home = "workflow"
    needs = "user"
    help = {"tell TEXT": "says that to the user without asking the model, and waits for their response"}

    text: Text


class Argument(Node):
    name: Word
    value: Expression


class Call(Item):
    keyword = "call"
    home = "workflow"
    help = {"call TOOL(arg: EXPRESSION)": "runs a tool, even a hidden one, as if the model had called it"}

    tool: Word
    args: tuple[Argument, ...] = ()


class Ask(Node):
    text: Text
    using: Word | None = None


class Delegate(Node):
    path: Word
    text: Text
    using: Word | None = None


class Let(Item):
    keyword = "let"
    home = "workflow"
    help = {
        "let NAME = EXPRESSION": "sets a local, which is one variable for the whole workflow and `none` until set",
        "let NAME = ask TEXT [using MODEL]": "a side question that leaves the history alone; gives the reply, trimmed",
        'let NAME = delegate "FILE" TEXT [using MODEL]': "runs another harness on that text, and gives what it submits",
    }

    name: Word
    value: Expression | Ask | Delegate


class If(Item):
    """`else if` is an `otherwise` that holds one If alone."""

    keyword = "if"
    home = "workflow"
    help = {"if C { } else if C { } else { }": "a branch"}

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
    home = "workflow"
    help = {"repeat N [until C] { }": "a loop; `until` is tested after each pass"}

    times: Number
    until: Expression | None = None
    body: Body


class Break(Item):
    keyword = "break"
    home = "workflow"
    help = {"break": "leaves the innermost loop"}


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
    home = "workflow"
    help = {
        "choose NAME [(FEATURE, …)] { OPTION [when C] { } … }": (
            "a decision point: takes the first option that applies, or a controller's pick among them"
        )
    }

    name: Word
    features: tuple[Expression, ...] = ()
    body: Body


class Submit(Item):
    keyword = "submit"
    home = "workflow"
    help = {"submit [EXPRESSION]": "ends the episode with that value, or with `answer`"}

    value: Expression | None = None


# prompt


class System(Single):
    keyword = "system"
    home = "prompt"
    hook = "system"
    help = {"system TEXT": "the system message; none by default"}

    text: Text


class Rule(Guarded):
    keyword = "rule"
    home = "prompt"
    applies = "every"
    hook = "rules"
    help = {"rule TEXT": "a line added to the system message"}


class ExampleResult(Item):
    keyword = "result"

    text: Text


class ExampleAnswer(Single):
    keyword = "answer"

    text: Text


class Example(Guarded):
    keyword = "example"
    home = "prompt"
    applies = "every"
    hook = "examples"
    help = {
        "example TEXT { think TEXT  call TOOL(…)  result TEXT  answer TEXT }": (
            "a demonstration, as real turns in the current protocol; a `think` precedes a `call` or the `answer`"
        )
    }

    body: Body


class Examples(Item):
    keyword = "examples"
    home = "prompt"
    applies = "every"
    hook = "examples"
    help = {
        "examples LIST": (
            "shows each record (a `question`, with an `answer` or `steps`) as an example, the first next to the task"
        )
    }

    items: Expression
    when: Expression | None = None


class User(Single):
    keyword = "user"
    home = "prompt"
    hook = "user"
    help = {"user TEXT": 'the task\'s message; `"{{ task.text }}"` by default'}

    text: Text


# tools


class Protocol(Single):
    keyword = "protocol"
    home = "tools"
    help = {"protocol native / json / xml / fenced": "how calls are written; `native` by default"}

    name: Literal["native", "json", "xml", "fenced"]


class Describe(Item):
    keyword = "describe"

    parameter: Word | None = None
    text: Text

    @property
    def slot(self) -> str:
        return f"describe {self.parameter.value}" if self.parameter else "describe"


class Fence(Single):
    keyword = "fence"

    label: Word


class ToolClause(Item):
    tool: Word

    @property
    def slot(self) -> str | None:
        return f"{self.keyword} {self.tool.value}"


class Use(ToolClause):
    keyword = "use"
    home = "tools"
    help = {
        "use TOOL [as ALIAS] [{ describe TEXT  describe ARG TEXT  fence TEXT }]": (
            "renames a tool, or redescribes it or one parameter; a description may read only `task`"
        )
    }

    alias: Word | None = None
    body: Body = _EMPTY


class Hide(ToolClause):
    keyword = "hide"
    home = "tools"
    applies = "every"
    hook = "withheld"
    kept = True
    help = {"hide TOOL": "withholds a tool, with the examples that use it; with `when`, only for those turns"}

    when: Expression | None = None

    @property
    def slot(self) -> str | None:
        return None if self.when else super().slot


class Decoy(ToolClause):
    keyword = "decoy"
    home = "tools"
    help = {"decoy NAME TEXT": "a distractor with that description, which takes any arguments and does nothing"}

    text: Text


class Answer(Single):
    keyword = "answer"
    home = "tools"
    help = {
        "answer text": "a reply without calls is the answer, trimmed; the default",
        "answer prefix TEXT": "the answer is what follows the last such prefix, trimmed",
        "answer tool NAME": "the answer is that tool's argument, or a record of several; a missing tool is added",
        "answer one of LIST": "the reply must be one of those texts",
        'answer json TYPE / "FILE.json" / any': (
            "the answer is the reply's JSON value, which must fit a suite's type or that JSON Schema"
        ),
        "answer none": "the model gives no answer",
    }

    style: Literal["text", "prefix", "tool", "none", "one_of", "json"]
    marker: Word | None = None
    """The prefix, the tool's name or the type's."""
    file: Word | None = None
    choices: Expression | None = None


class Prefill(Single):
    keyword = "prefill"
    home = "tools"
    hook = "prefill"
    help = {"prefill TEXT": "the start of a reply to `act`"}

    text: Text


class Stop(Item):
    keyword = "stop"
    home = "tools"
    help = {"stop TEXT": "ends a reply to `act`; up to four"}

    text: Word


class ReplyTokens(Single):
    keyword = "reply_tokens"
    home = "tools"
    help = {"reply_tokens N": "the length of any reply; the default is the model's"}

    amount: Number


class Effort(Single):
    keyword = "effort"
    home = "tools"
    help = {"effort WORD": "a reasoning model's effort, such as `low`"}

    level: Word


class Rewrite(Item):
    keyword = "rewrite"
    home = "tools"
    applies = "every"
    hook = "rewrite"
    kept = True
    help = {"rewrite TOOL(arg: EXPRESSION, …)": "replaces those arguments, after earlier rewrites and before guards"}

    tool: Word
    args: tuple[Argument, ...] = ()
    when: Expression | None = None


class Deny(Guarded):
    keyword = "deny"
    home = "tools"
    applies = "first"
    hook = "deny"
    needs = "tools"
    kept = True
    help = {"deny TEXT": "refuses a call before it runs, with that text as its result"}


class Confirm(Guarded):
    keyword = "confirm"
    home = "tools"
    applies = "first"
    hook = "confirm"
    needs = "tools"
    kept = True
    help = {"confirm TEXT": "holds a call until the host approves it; a refusal is its result"}


class Reject(Guarded):
    keyword = "reject"
    home = "tools"
    applies = "first"
    hook = "reject"
    kept = True
    help = {"reject TEXT": "sends back an answer, or a reply to the user, which the condition reads as `answer`"}


# observation


class Clip(Single):
    keyword = "clip"
    home = "observation"
    needs = "tools"
    help = {"clip N [head / tail / ends]": "keeps `N` characters of a result, the head by default, and says so"}

    amount: Number
    side: Literal["head", "tail", "ends"] | None = None


class Show(Guarded):
    keyword = "show"
    home = "observation"
    applies = "first"
    hook = "show"
    needs = "tools"
    help = {"show TEXT": "how a result is shown"}


class Append(Guarded):
    keyword = "append"
    home = "observation"
    applies = "every"
    hook = "append"
    needs = "tools"
    help = {"append TEXT": "a line after the result"}


class Unparsed(Guarded):
    keyword = "unparsed"
    home = "observation"
    applies = "first"
    hook = "unparsed"
    help = {"unparsed TEXT": "the response to a reply that cannot be read, or whose answer does not fit"}


# context


class Keep(Single):
    keyword = "keep"
    home = "context"
    help = {"keep all / last N": "which turns stay in view, after the prompt; all by default"}

    last: Number | None = None


class Elide(Single):
    keyword = "elide"
    home = "context"
    hook = "elide"
    needs = "tools"
    help = {"elide TEXT after N": "replaces the results of all but the last `N` turns"}

    text: Text
    after: Number


class Summarize(Guarded):
    keyword = "summarize"
    home = "context"
    applies = "first"
    hook = "summarize"
    help = {"summarize TEXT": "has the model fold the turns that leave the view into a summary"}


class Remember(Item):
    """Also a statement, without `on user` or `when`."""

    keyword = "remember"
    home = "context"
    applies = "every"
    hook = "remember"
    help = {
        "remember NAME = EXPRESSION": "sets `memory.NAME` after each result; in a workflow, at once and with no `when`",
        "remember NAME[KEY] = EXPRESSION": "sets one key of the record `memory.NAME`",
        "remember … on user": "does so after each message from the user, the task included, and not after results",
    }

    name: Word
    key: Expression | None = None
    value: Expression
    on_user: bool = False
    when: Expression | None = None


class Pin(Guarded):
    keyword = "pin"
    home = "context"
    applies = "every"
    hook = "pins"
    help = {"pin TEXT": "a note at the end of each request, which is never stored"}


# The top level


class Env(Single):
    keyword = "env"
    home = "top"
    help = {'env NAME / "FILE.py"': "the default environment"}

    name: Word


class Limit(Item):
    keyword = "limit"
    home = "top"
    help = {
        "limit calls N": f"the most model calls in an episode; {DEFAULT_MODEL_CALLS} by default",
        "limit tokens / seconds / cost N": "the same for tokens, for time, and for money at the models' prices",
    }

    measure: Literal["calls", "tokens", "seconds", "cost"]
    amount: Number

    @property
    def slot(self) -> str:
        return f"limit {self.measure}"


class Define(Item):
    """It has no slot: a child that could replace it could loosen its parent's requirements."""

    keyword = "define"
    home = "top"
    help = {"define NAME = EXPRESSION": "a name for an expression, which is evaluated where it is used"}

    name: Word
    value: Expression


class Require(Item):
    keyword = "require"
    home = "top"
    help = {"require TEXT each call / request / episode: C": "a property that must always hold"}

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


@cache
def _empty_block(kind: Kind, name: str | None) -> Block:
    return Block.trusted(kind=kind, name=name)


class Harness(Item):
    keyword = "harness"
    name: Word
    extends: Word | None = None
    body: Body = _EMPTY
    footer: tuple[str, ...] = ()

    def block(self, kind: Kind, name: str | None = None) -> Block:
        """A block of a flattened harness; an absent one is empty, which means the defaults."""
        found = (block for block in self.body.all(Block) if (block.kind, block.name) == (kind, name))
        return next(found, None) or _empty_block(kind, name)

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


ITEMS = tuple(each for each in vars().values() if isinstance(each, type) and issubclass(each, Item) and each.home)
"""Every clause and statement, in the order in which they are usually written."""
CLAUSES = {kind: tuple(item for item in ITEMS if item.home == kind) for kind in KINDS if kind != "workflow"}


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, in source order."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def children(node: Node) -> list[Node]:
    found = []
    for value in vars(node).values():
        if type(value) is tuple:
            found += [part for part in value if _is_a(type(part), Node)]
        elif _is_a(type(value), Node):
            found.append(value)
    return found


_is_a: Callable[[type, type | tuple[type, ...]], bool] = cache(issubclass)
"""`isinstance` with a pydantic class is several times slower, and checking is mostly walking."""


def find(node: Node, kind: type[N] | tuple[type[N], ...]) -> list[N]:
    nodes = _nodes(_Identity(node)) if type(node) is Harness else walk(node)
    return [cast(N, found) for found in nodes if _is_a(type(found), kind)]


class _Identity:
    """A key for one very node, which is much quicker to compare than its contents."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __hash__(self) -> int:
        return id(self.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.node is self.node


@lru_cache(maxsize=2)
def _nodes(root: _Identity) -> list[Node]:
    """The checker searches one harness a dozen times."""
    return list(walk(root.node))


def fields_of(name: str, roots: Iterable[Node]) -> tuple[set[str], bool]:
    """The fields that are read as `name.field`, and whether `name` is also read in any other way."""
    nodes, record = [node for root in roots for node in walk(root)], Name(name=name)
    fields = [node.field.value for node in nodes if isinstance(node, Attribute) and node.record == record]
    return set(fields), nodes.count(record) > len(fields)


def rewrite(node: N, change: Callable[[Any], Any]) -> N:
    """The tree with `change` applied to every node, children first."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            items = tuple(map(visit, value))
            return value if all(map(is_, items, value)) else items
        if _is_a(type(value), Node):
            changes = {name: new for name, old in vars(value).items() if (new := visit(old)) is not old}
            return change(value.but(**changes) if changes else value)
        return value

    changed: N = visit(node)
    return changed
