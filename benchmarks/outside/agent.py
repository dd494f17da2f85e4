"""mini-swe-agent on SQL tasks and word problems.

Its loop, its client, its parser and its wording of results and errors are its own. The two opening messages and the
label of the fence are written for the task, and its shell is replaced by the environment's tool.
"""

import asyncio
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from harnessdsl.errors import RunError
from harnessdsl.runs.scores import Score, Scores
from harnessdsl.runtime.interfaces import Environment
from harnessdsl.runtime.vocabulary import Ask, Ending, Reply, Result, Task

STEPS = 2


@dataclass(frozen=True)
class Job:
    """What the agent is told about an environment's one tool."""

    tool: str
    parameter: str
    fence: str
    role: str
    example: str
    instance: str
    reply_tokens: int

    @property
    def system(self) -> str:
        rule = f"Your response must be exactly one code block with one {self.parameter}, like this:"
        return f"{self.role} {rule}\n\n```{self.fence}\n{self.example}\n```"


JOBS = (
    Job(
        tool="execute_sql",
        parameter="query",
        fence="sql",
        role="You operate a SQLite database.",
        example="SELECT column FROM table",
        instance="Table: {{ schema }}\nPlease write the query for: {{ task }}",
        reply_tokens=96,
    ),
    Job(
        tool="calculate",
        parameter="expression",
        fence="calc",
        role="You operate a calculator.",
        example="12 - 5",
        # With no worked example, a very small model never opens the fence.
        instance="Problem: Ann has 12 pens and loses 5. How many are left?\nResponse:\n```calc\n12 - 5\n```\n\n"
        "Problem: {{ task }}\nResponse:",
        reply_tokens=32,
    ),
)

_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
}


def job_in(environment: Environment) -> Job | None:
    tools = {tool.name for tool in environment.signature().tools or ()}
    return next((job for job in JOBS if job.tool in tools), None)


async def score(job: Job, environment: Environment, tasks: Sequence[Task], model: str, base_url: str) -> Scores:
    """One greedy episode for each task. It ends at the first call that runs, and the environment grades that."""
    loop, scores = asyncio.get_running_loop(), []
    async with environment.running():
        for task in tasks:
            async with environment.open(task, _no_model) as world:

                def call(text: str) -> Result:
                    return asyncio.run_coroutine_threadsafe(world.call(job.tool, {job.parameter: text}), loop).result()

                messages = await asyncio.to_thread(_play, job, task, call, model, base_url)
                grade = await world.grade(None, ())
            ending = Ending.SUBMITTED if messages[-1]["extra"]["exit_status"] == "Submitted" else Ending.CALL_LIMIT
            used = [response["usage"] for message in messages if (response := message.get("extra", {}).get("response"))]
            tokens = (sum(usage[kind] for usage in used) for kind in ("prompt_tokens", "completion_tokens"))
            scores.append(Score(task.id, 0, ending, grade.success, grade.reward, len(used), *tokens, ""))
    return Scores(tasks, scores)


def _play(job: Job, task: Task, call: Callable[[str], Result], model: str, base_url: str) -> list[dict[str, Any]]:
    import_offline()
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel
    from openai import OpenAIError

    request = {"api_base": base_url, "api_key": "none", "temperature": 0, "max_tokens": job.reply_tokens}
    action = rf"```{job.fence}\s*\n(.*?)\n```"
    client = LitellmTextbasedModel(
        model_name=f"openai/{model}", model_kwargs=request, action_regex=action, cost_tracking="ignore_errors"
    )
    shell = SimpleNamespace(execute=partial(_execute, call), get_template_vars=dict, serialize=dict)
    agent = DefaultAgent(client, shell, system_template=job.system, instance_template=job.instance, step_limit=STEPS)
    try:
        agent.run(task.text, schema=task.fields.get("schema"))
    except OpenAIError as error:  # A fault of the server is no failure of the policy.
        raise RunError(f"the outside agent's call failed on task {task.id}: {error}") from None
    return agent.messages


def _execute(call: Callable[[str], Result], action: dict[str, str]) -> dict[str, Any]:
    from minisweagent.exceptions import Submitted

    result = call(action["command"])
    if result.ok:
        raise Submitted({"role": "exit", "content": "", "extra": {"exit_status": "Submitted", "submission": ""}})
    return {"output": result.text, "returncode": 1, "exception_info": ""}


@cache
def import_offline() -> None:
    """As they are imported, litellm would fetch its lists from the web, and both would read the user's `.env` files."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update(_OFFLINE, MSWEA_GLOBAL_CONFIG_DIR=empty)
        import litellm
        import minisweagent  # noqa: F401

    litellm.suppress_debug_info = True


async def _no_model(ask: Ask) -> Reply:
    raise RunError("the outside agent has no model for an environment's own calls")
