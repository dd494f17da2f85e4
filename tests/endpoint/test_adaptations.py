import asyncio
import json
import re
import threading

import jsonschema
import pytest

from harnessdsl.errors import RunError
from harnessdsl.models.endpoint import EndpointModel
from harnessdsl.runtime.vocabulary import Ask, Message, ToolCall
from harnessdsl.signature import Tool
from tests.endpoint.support import ask, calling, exchange, listing, run, settle
from tests.fake_endpoint import FakeEndpoint, Response, refusal

WAYS_TO_REFUSE = [
    lambda field: refusal(400, f"Unsupported parameter: '{field}' is not supported with this model.", param=field),
    lambda field: Response(422, {"detail": f"Unexpected fields in the request: {{'{field}'}}"}),
    lambda field: Response(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", field], "msg": "No"}]}),
    lambda field: Response(400, [{"error": {"message": f'Invalid JSON payload. Unknown name "{field}"'}}]),
]


@pytest.mark.parametrize("refuse", WAYS_TO_REFUSE)
def test_refused_parameters_are_adapted_once_and_the_cap_stays(refuse, caplog):
    def handler(body):
        return next((refuse(key) for key in ("max_tokens", "stop", "seed", "temperature") if key in body), "a END b")

    request = ask(stop=("END",), max_tokens=50)
    reply, server = exchange(handler, request, request)
    assert reply.text == "a "
    assert (len(server.requests), len(caplog.records)) == (6, 4)
    assert all(body.get("max_tokens", body.get("max_completion_tokens")) == 50 for body in server.requests)


def test_a_server_that_takes_no_cap_stops_the_run():
    with pytest.raises(RunError, match="max_completion_tokens"):
        exchange(lambda body: WAYS_TO_REFUSE[0](next(key for key in body if key.startswith("max_"))))


def test_a_users_own_field_is_never_left_out():
    with pytest.raises(RunError, match="seed"):
        exchange(WAYS_TO_REFUSE[0]("seed"), extra_body={"seed": 1})


def test_concurrent_requests_that_meet_one_refusal_all_recover(caplog):
    together = threading.Barrier(32, timeout=60)

    def handler(body):
        if "max_tokens" not in body:
            return "ok"
        together.wait()
        return refusal(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")

    async def main(model):
        return await asyncio.gather(*(settle(model, ask()) for _ in range(32)))

    with FakeEndpoint(handler) as server:
        model = EndpointModel("m", server.url)
        assert {reply.text for reply in run(model, main(model))} == {"ok"}
    assert (len(server.requests), len(caplog.records), len(model.notes)) == (64, 1, 1)


CROWDED = [
    "This model's maximum context length is 2048 tokens. However, you requested {total} tokens ({prompt} in the "
    "messages, {cap} in the completion). Please reduce the length of the messages or completion.",
    "'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum context length is 2048 tokens "
    "and your request has {prompt} input tokens",
    "This model's maximum context length is 2048 tokens. However, you requested {cap} output tokens and your prompt "
    "contains at least {least} input tokens, for a total of at least 2049 tokens.",
    "`inputs` tokens + `max_new_tokens` must be <= 2048. Given: {prompt} `inputs` tokens and {cap} `max_new_tokens`",
]


def small_context(wording):
    def handler(body):
        prompt, cap = len(body["messages"][0]["content"]), body["max_tokens"]
        text = wording.format(prompt=prompt, cap=cap, total=prompt + cap, least=max(2049 - cap, 1))
        return refusal(400, text) if prompt + cap > 2048 else "ok"

    return handler


@pytest.mark.parametrize("wording", CROWDED)
def test_the_default_cap_gives_way_to_the_prompt(wording):
    reply, server = exchange(small_context(wording), ask("x" * 1900), ask("short"))
    assert reply.text == "ok"
    assert [body["max_tokens"] > 1024 for body in server.requests if body["messages"][0]["content"] == "short"] == [
        True
    ]


@pytest.mark.parametrize("wording", CROWDED)
@pytest.mark.parametrize("request_", [ask("x" * 3000), ask("x" * 1900, max_tokens=500)])
def test_a_long_prompt_or_the_harnesss_own_cap_overflows(wording, request_):
    reply, server = exchange(small_context(wording), request_)
    assert reply.finish == "context_overflow"
    assert len({body["max_tokens"] for body in server.requests}) == len(server.requests)


def test_a_stated_context_needs_no_refusal():
    _, server = exchange(small_context(CROWDED[0]), models=listing("vllm", max_model_len=2048))
    assert len(server.requests) == 1


def test_a_models_longest_reply_is_remembered():
    too_large = refusal(400, "max_tokens is too large: 4096. This model supports at most 1000 completion tokens")
    _, server = exchange(lambda body: too_large if body["max_tokens"] > 1000 else "ok", ask(), ask("more"))
    assert [body["max_tokens"] for body in server.requests] == [4096, 1000, 1000]


HISTORY = Ask(
    (
        Message("system", "S"),
        Message("user", "A"),
        Message("user", "B"),
        Message("assistant", "", (ToolCall("1", "f", "{}"), ToolCall("2", "f", "{}"))),
        Message("tool", "R1", call_id="1"),
        Message("tool", "R2", call_id="2"),
        Message("user", "C"),
    )
)


@pytest.mark.parametrize(
    ("answer", "start"),
    [
        (refusal(400, "Unexpected role 'user' after role 'tool'"), [("system", "S"), ("user", "A\n\nB")]),
        (refusal(500, "Conversation roles must alternate"), [("system", "S"), ("user", "A\n\nB")]),
        (refusal(400, "System role not supported"), [("user", "S\n\nA\n\nB")]),
    ],
)
def test_messages_are_merged_for_a_strict_server(answer, start):
    _, server = exchange(lambda body: answer if len(body["messages"]) == 7 else "ok", HISTORY)
    sent = [(message["role"], message["content"]) for message in server.requests[1]["messages"]]
    assert sent == [*start, ("assistant", ""), ("tool", "R1"), ("tool", "R2\n\nC")]


def test_rewritten_call_ids_stay_paired():
    def handler(body):
        fits = re.fullmatch("[a-zA-Z0-9]{9}", body["messages"][4]["tool_call_id"])
        return "ok" if fits else refusal(400, "Tool call id was 1 but must be a-z, A-Z, 0-9, with a length of 9.")

    messages = exchange(handler, HISTORY)[1].requests[1]["messages"]
    first, second = (call["id"] for call in messages[3]["tool_calls"])
    assert first == messages[4]["tool_call_id"] != messages[5]["tool_call_id"] == second


def test_reasoning_is_not_sent_back_to_a_server_that_refuses_it():
    said = Ask((Message("assistant", "a", opaque={"chat": {"reasoning_content": "hm"}}),))
    answer = refusal(400, "'messages.0': property 'reasoning_content' is unsupported")
    assert exchange(lambda body: answer if "reasoning_content" in body["messages"][0] else "ok", said)[0].text == "ok"


def test_a_declared_prefill_needs_no_special_fields():
    def handler(body):
        return next((WAYS_TO_REFUSE[0](key) for key in body if key.endswith(("_message", "_prompt"))), "b")

    assert exchange(handler, ask(prefill="a"), prefill=True)[0].text == "b"


@pytest.mark.parametrize("index", range(6))
def test_tool_names_are_made_safe_and_mapped_back(index):
    names = ["fs.read", "fs/read", "fs_read", "天気", "1" * 70 + "a", "1" * 70 + "b"]

    def handler(body):
        sent = [tool["function"]["name"] for tool in body["tools"]]
        assert len(set(sent)) == 6 and all(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name) for name in sent)
        return calling(sent[index], "{}")

    assert exchange(handler, ask(tools=tuple(Tool(name, "") for name in names)))[0].calls[0].name == names[index]


def is_plain(schema):
    inner = [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]
    return (
        schema.keys() <= {"type", "description", "properties", "required", "items", "enum"}
        and isinstance(schema.get("type"), str)
        and (schema["type"] not in ("object", "array") or bool(inner))
        and all(re.fullmatch(r"\w+", name) for name in schema.get("properties", {}))
        and all(map(is_plain, inner))
    )


def test_a_refused_schema_is_made_plain_and_arguments_fit_the_original():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}, "size": {"enum": [1, 2]}}}
    properties = {
        "$filter": {"type": "object"},
        "anything": {},
        "count": {"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 1}]},
        "items": {"type": ["array", "null"]},
        "tree": {"allOf": [{"$ref": "#/$defs/Node"}]},
    }
    schema = {"$defs": {"Node": node}, "properties": properties, "required": ["$filter"], "additionalProperties": False}

    def handler(body):
        declared = [tool["function"]["parameters"] for tool in body["tools"] if "parameters" in tool["function"]]
        if not all(map(is_plain, declared)):
            return refusal(400, "Invalid schema for function 'find'", param="tools[0].function.parameters")
        args = {declared[0]["required"][0]: '{"a": 1}', "anything": "007", "count": 2, "tree": {"next": {"size": 1}}}
        jsonschema.validate(args, declared[0])
        return calling("find", json.dumps(args))

    reply, _ = exchange(handler, ask(tools=(Tool("find", "", schema), Tool("now", ""))))
    args = json.loads(reply.calls[0].arguments)
    assert args == {"$filter": {"a": 1}, "anything": "007", "count": 2, "tree": {"next": {"size": 1}}}
    jsonschema.validate(args, schema)
