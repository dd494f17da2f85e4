import itertools
import json

from harnessdsl.models.doctor import diagnose
from harnessdsl.models.endpoint import EndpointModel
from tests.endpoint.support import run
from tests.fake_endpoint import FakeEndpoint, completion, refusal

CALLS = {
    "JSON object": '{"name": "weather", "arguments": {"city": "Oslo"}}',
    "<call": '<call name="weather"><arg name="city">Oslo</arg></call>',
    "```weather": '```weather\n{"city": "Oslo"}\n```',
}
COUNTING = " ".join(f"{number}," for number in range(1, 41))


def capable(body):
    prompt = " ".join(message["content"] for message in body["messages"])
    planet = f"Planet {body['seed'] * body['temperature']}"
    answers = CALLS | {"PINEAPPLE": "PINEAPPLE", "Gladly": " Kingdom are", "Invent": planet}
    words = next((text for cue, text in answers.items() if cue in prompt), COUNTING).split(" ")
    words = list(itertools.takewhile(lambda word: word not in body.get("stop", ()), words))
    kept = words[: body["max_tokens"]]
    message = {"reasoning": "hm"} if "reasoning_effort" in body else {}
    if "tools" in body:
        message["tool_calls"] = [{"id": "1", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}]
    usage = {"prompt_tokens": len(json.dumps(body)), "completion_tokens": len(kept)}
    return completion(" ".join(kept), finish="stop" if kept == words else "length", message=message, usage=usage)


def deaf(body):
    if "seed" in body:
        return refusal(400, "Unsupported parameter: seed")
    return completion(COUNTING, usage={"prompt_tokens": len(body["messages"][-1]["content"]), "completion_tokens": 80})


def examine(handler):
    with FakeEndpoint(handler) as server:
        model = EndpointModel("m", server.url)
        return {finding.feature: finding for finding in run(model, diagnose(model))}, len(server.requests)


def test_a_capable_server_passes_every_probe():
    findings, requests = examine(capable)
    assert [finding for finding in findings.values() if not finding.works] == []
    assert (len(findings), requests) == (14, 15)


def test_a_server_that_accepts_everything_and_ignores_it_is_found_out():
    findings, _ = examine(deaf)
    assert {name for name, finding in findings.items() if finding.works} == {"reachability", "chat", "usage", "stop"}
    assert {name for name, finding in findings.items() if finding.works is None} == {"seed", "effort", "adaptation"}
    assert "drops them" in findings["native tools"].detail
    assert "writes on" in findings["stop"].detail
    assert "`seed`" in findings["adaptation"].detail


def test_a_refused_key_costs_one_request():
    findings, requests = examine(lambda body: refusal(401, "no"))
    assert (findings["chat"].works, requests) == (False, 1)


def test_an_outage_is_not_a_verdict():
    findings, requests = examine(lambda body: refusal(503, "busy", headers={"Retry-After": "0.01"}))
    assert (findings["chat"].works, requests) == (None, 3)


def test_nothing_listening():
    with FakeEndpoint() as server:
        model = EndpointModel("m", server.url)
    (finding,) = run(model, diagnose(model))
    assert (finding.feature, finding.works) == ("reachability", False)
