"""mini-swe-agent against a pretend endpoint, and against the real server with an adapter."""

import asyncio
import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from benchmarks.outside.agent import job_in, score
from benchmarks.outside.server import serve, whole_model
from harnessdsl import RunError
from harnessdsl.environments.catalog import load_environment
from tests.fake_endpoint import FakeEndpoint, refusal
from tests.real_server import MODEL
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not find_spec("minisweagent"), reason="needs mini-swe-agent")

# In a process of its own, so that the imports are watched too. Any other host is refused before it is contacted.
WATCHED = """
import asyncio, json, sys

others = []

def watch(event, args):
    host = args[1][0] if event == "socket.connect" else args[0] if event.startswith("socket.get") and args else None
    if host not in (None, "127.0.0.1", b"127.0.0.1"):
        others.append(str(host))
        raise OSError("only loopback may be reached")

sys.addaudithook(watch)
from benchmarks.outside.agent import job_in, score
from harnessdsl.environments.catalog import load_environment

sql = load_environment("sql")
print(json.dumps([asyncio.run(score(job_in(sql), sql, sql.tasks()[:4], "m", sys.argv[1])).episodes, others]))
"""
SQL = load_environment("sql")


def fenced(query):
    return f"```sql\n{query}\n```"


def test_the_agent_retries_in_its_own_words_is_graded_by_rows_and_reaches_only_the_server():
    first, second = (task.reference for task in SQL.tasks()[:2])
    replies = iter([fenced(first), fenced("SELECT nope"), fenced(second), fenced("SELECT 'x'"), "Hello.", "Hello."])
    with FakeEndpoint(lambda body: next(replies)) as endpoint:
        done = subprocess.run([sys.executable, "-c", WATCHED, endpoint.url], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    episodes, others = json.loads(done.stdout)
    assert [(e[2], e[3], e[5]) for e in episodes] == [
        ("submitted", True, 1),
        ("submitted", True, 2),
        ("submitted", False, 1),
        ("call_limit", False, 2),
    ]
    assert others == [] and all(e[6] > 0 for e in episodes)
    assert (
        "<returncode>1</returncode>\n<output>\nno such column: nope" in endpoint.requests[2]["messages"][-1]["content"]
    )
    assert "EXACTLY ONE action" in endpoint.requests[5]["messages"][-1]["content"]
    assert first not in json.dumps(endpoint.requests[0])


def test_the_agent_solves_a_word_problem_with_the_calculator():
    words = load_environment(str(ROOT / "examples/arithmetic/suite.py"))
    tasks = words.tasks()[:2]
    replies = iter(f"```calc\n{text}\n```" for text in ("two", tasks[0].reference, "0 - 7777"))
    with FakeEndpoint(lambda body: next(replies)) as endpoint:
        episodes = asyncio.run(score(job_in(words), words, tasks, "m", endpoint.url)).episodes
    assert [(each.success, each.model_calls) for each in episodes] == [(True, 2), (False, 1)]


def test_a_fault_of_the_server_is_no_score():
    with FakeEndpoint(lambda body: refusal(400, "broken")) as endpoint, pytest.raises(RunError, match="broken"):
        asyncio.run(score(job_in(SQL), SQL, SQL.tasks()[:1], "m", endpoint.url))


@pytest.mark.real_model
def test_the_real_server_answers_the_agent_as_the_adapter_does(tmp_path):
    import peft
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    job, task, tokenizer = job_in(SQL), SQL.tasks()[0], AutoTokenizer.from_pretrained(MODEL)
    question = job.instance.replace("{{ schema }}", task.fields["schema"]).replace("{{ task }}", task.text)
    chat = [{"role": "system", "content": job.system}, {"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    reply = tokenizer.encode(fenced(task.reference) + tokenizer.eos_token)
    ids, labels = torch.tensor([prompt + reply]), torch.tensor([[-100] * len(prompt) + reply])
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    network = peft.get_peft_model(network, peft.LoraConfig(r=8, lora_alpha=32, target_modules="all-linear"))
    optimizer = torch.optim.Adam([weight for weight in network.parameters() if weight.requires_grad], 1e-3)
    for _ in range(20):  # Until it has the answer by heart, which the base does not.
        output = network(input_ids=ids, labels=labels)
        if output.logits[0, len(prompt) - 1 : -1].argmax(-1).tolist() == reply:
            break
        output.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert optimizer.state
    network.save_pretrained(tmp_path, save_embedding_layers=False)
    with whole_model(str(tmp_path)) as model, serve(model) as url:
        (episode,) = asyncio.run(score(job_in(SQL), SQL, [task], model, url)).episodes
    assert episode.success and (episode.model_calls, episode.input_tokens) == (1, len(prompt))
    assert episode.output_tokens == len(reply)
