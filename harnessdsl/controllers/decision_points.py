"""Harness MDP's draft, check, revise and submit, around the workflow of a harness that has no `choose`."""

from harnessdsl.language import ast
from harnessdsl.language.cost import worst_case
from harnessdsl.language.program import Program
from harnessdsl.language.snippets import before_model_calls, parse_items, statements, user_clause, with_call_limit
from harnessdsl.signature import Signature

_EXTRA_CALLS = 4
"""Two checks and two short revisions."""
_WORKFLOW = r'''
repeat 7 {
  # The script drafts and submits, as the harness did.
  choose next (draft, coverage, len(chosen.next), len(task.text), result.ok) {
    draft when len(chosen.next) == 0 { }
    submit when len(chosen.next) > 0 { submit draft }
    check when len(chosen.next) > 0 and coverage == none and steps.left > 1 {
      let review = ask """
        Check the work on this task.{{ " The answer so far: " if draft != none else "" }}{{ draft }}
        Is it correct and complete? Start with yes or no. After no, say what is wrong.
      """
      let coverage = not (review matches r"(?i)^\W*no\b")
    }
    revise when len(chosen.next) > 0 and steps.left > 0 {
      say """
        {{ "A check found: " + review if coverage == false else "The work so far may be wrong." }}
        Do the task again:
      """
      let coverage = none
    }
  }
}
submit draft
'''
_BEFORE_A_STEP = """
# A tool or the user may end the episode before there is a draft to check.
choose step (len(chosen.step), len(user.text), result.ok) {
  proceed { }
  reflect when reflections != 2 and steps.left > 1 {
    think "Before you go on, check the work so far against the task. Say briefly what to do or put right next."
    let reflections = reflections + 1
  }
}
"""


def with_decision_points(program: Program, signature: Signature) -> Program:
    """Its script sends the requests that the program does. The check asks the model, so it never sees the grader."""
    harness = program.harness
    attempt = _drafting(statements(harness))
    names = dict.fromkeys(let.name.value for let in ast.find(attempt, ast.Let))
    fresh_start = parse_items("workflow", " ".join(f"let {name} = none" for name in names if name != "draft"))
    if signature.has_user or signature.tools is None or signature.tools:
        attempt = before_model_calls(attempt, _BEFORE_A_STEP)
    # A small model that is only referred back to the task tends to copy the tool manual instead.
    restated = ast.Say(text=user_clause(harness.block("prompt").body).text)
    added = {"draft": attempt.items, "revise": (restated, *fresh_start, *attempt.items)}

    def fill(node: ast.Node) -> ast.Node:
        if isinstance(node, ast.Option):
            return node.but(body=node.body.but(items=(*node.body.items, *added.get(node.name.value, ()))))
        return node

    workflow = ast.rewrite(ast.Block(kind="workflow", body=ast.Body(items=parse_items("workflow", _WORKFLOW))), fill)
    roomy = harness.with_block(ast.Block(kind="workflow", body=statements(harness)))
    roomy = with_call_limit(roomy, harness.call_limit + _EXTRA_CALLS)
    if worst_case(program.with_harness(roomy)).model_calls <= harness.call_limit:  # The limit never ends a draft.
        harness = roomy
    return program.with_harness(harness.with_block(workflow))


def _drafting(body: ast.Body) -> ast.Body:
    """The statements, setting `draft` and stopping where they would submit."""
    *steps, last = body.items
    if not isinstance(last, ast.Submit):
        steps, last = list(body.items), ast.Submit()
    if not any(ast.find(step, ast.Submit) for step in steps):
        return ast.Body(items=(*steps, _as_draft(last)))

    def leave(node: ast.Node) -> ast.Node:
        if not isinstance(node, ast.Body):
            return node
        items: list[ast.Item] = []
        for item in node.items:
            if isinstance(item, ast.Submit):
                items += [_as_draft(item), *parse_items("workflow", "let drafted = true break")]
            else:
                items += [item, *parse_items("workflow", "if drafted { break }" * isinstance(item, ast.Repeat))]
        return node.but(items=tuple(items))

    once = ast.rewrite(ast.Body(items=(*steps, last)), leave)
    return ast.Body(items=(ast.Repeat(times=ast.Number(value=1), body=once),))


def _as_draft(submit: ast.Submit) -> ast.Let:
    return ast.Let(name=ast.Word(value="draft"), value=submit.value or ast.Name(name="answer"))
