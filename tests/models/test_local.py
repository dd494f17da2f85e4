"""The local model on tiny networks with random weights, against transformers' own forward pass and `generate`."""
# ruff: noqa: E402

import asyncio
import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter, deque

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from harnessdsl.errors import InputError, RunError
from harnessdsl.models.local import LocalModel, copies, decoding, int8, loading
from harnessdsl.models.local.attention import PackedNetwork, packable
from harnessdsl.models.local.generation import Generation
from harnessdsl.models.local.prefix_cache import PrefixCache
from harnessdsl.models.local.reading import Reading
from harnessdsl.models.local.tokens import Codec
from harnessdsl.runtime.interfaces import Sampling
from harnessdsl.runtime.vocabulary import Ask, Constraint, Message, ToolCall
from harnessdsl.signature import Tool

GREEDY = Sampling()
END = 0
PACKABLE = (
    *("cohere", "gemma", "glm4", "gpt2", "gpt_neox", "granite", "granitemoe", "granitemoehybrid", "llama", "mistral"),
    *("mixtral", "olmo2", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "starcoder2"),
)
TURNS = "{% for m in messages %}<|start|>{{ m.role }} {{ m.content }}CALLS<|end|>{% endfor %}<|start|>assistant "
PLAIN = TURNS.replace("CALLS", "")
TOOL = Tool("search", "Looks things up.", {"type": "object", "properties": {"q": {"type": "string"}}})
SIZES = {
    "vocab_size": 259,
    "hidden_size": 32,
    "intermediate_size": 32,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.3,
    "bos_token_id": 1,
    "eos_token_id": END,
    "pad_token_id": END,
}


def with_calls(call):
    calls = "{% for c in m.tool_calls or [] %}" + call + "{% endfor %}"
    return "{{ tools | tojson if tools }}" + TURNS.replace("CALLS", calls)


TAGGED = with_calls("<tool_call>\n{{ c.function | tojson }}\n</tool_call>")
BARE = with_calls('{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}')
UNKNOWN = with_calls("CALL {{ c.function.name }} WITH {{ c.function.arguments }}")


def save_tokenizer(folder, template=PLAIN):
    """Like SentencePiece's, it falls back to bytes and drops a leading space when it decodes."""
    pieces = ["<|end|>", "<|start|>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [], byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(pieces[:2])
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=template)
    fast.save_pretrained(folder)
    transformers.LlamaConfig().save_pretrained(folder)
    return LocalModel(str(folder), "cpu", "float32")


def make_network(kind="llama", **changes):
    if kind not in ("gpt2", "gpt_neox"):
        changes = {"num_key_value_heads": 2, **changes}
    if kind == "granitemoehybrid":
        layers = {"layer_types": ["attention"] * 2, "position_embedding_type": "rope", "num_local_experts": 0}
        changes = {**layers, "mamba_n_heads": 4, "shared_intermediate_size": 32, **changes}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(SIZES | changes))
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def save_model(folder, network):
    model = save_tokenizer(folder)
    network.save_pretrained(folder)
    return model


def generate(network, prompt, count):
    ids = torch.tensor([prompt])
    output = network.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=count)
    return tuple(output[0, len(prompt) :].tolist())


def ask(text, **options):
    return Ask((Message("system", "Be brief."), Message("user", text)), **{"max_tokens": 8, **options})


def complete(model, asks, samplings=None):
    async def run():
        try:
            return await asyncio.gather(*map(model.complete, asks, samplings or [GREEDY] * len(asks)))
        finally:
            await model.close()

    return asyncio.run(run())


def drain(decoder, prompts):
    rows = [Generation(prompt, 3 + i % 4, GREEDY, lambda tokens: tokens[-1] == END) for i, prompt in enumerate(prompts)]
    waiting = deque(rows)
    with torch.inference_mode():
        while waiting or decoder.running:
            decoder.step(waiting)
    return rows


def probed(model):
    """Loads it, so that a test sees no pass but those of its requests."""
    complete(model, [ask("warm", max_tokens=1)])


def read(model, request, text):
    tokens = [*model._chat.codec.encode("<|start|>" + text)[1:], END]
    return Reading(model._chat, request, frozenset([END])).reply(tokens, [], "")


@pytest.fixture
def tiny(tmp_path):
    return save_model(tmp_path, make_network())


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens that each forward pass computed for each row."""
    seen, logits = [], PackedNetwork.logits

    def counted(self, spans):
        seen.append([len(span.tokens) for span in spans])
        return logits(self, spans)

    monkeypatch.setattr(PackedNetwork, "logits", counted)
    return seen


@pytest.mark.parametrize("kind", sorted(PACKABLE))
def test_batches_equal_generate_while_the_cache_evicts_and_grows(kind, monkeypatch):
    network = make_network(kind, sliding_window=None)
    assert packable(network)
    rng = random.Random(0)
    stems = [rng.choices(range(1, 259), k=12) for _ in range(3)]
    prompts = [rng.choice(stems) + rng.choices(range(1, 259), k=size) for size in (0, 0, 0, 0, 3, 9, 5, 70, 1, 20, 2)]
    expected = [generate(network, prompt, 3 + i % 4) for i, prompt in enumerate(prompts)]
    monkeypatch.setattr(decoding, "STEP_TOKENS", 16)
    monkeypatch.setattr(decoding, "CACHE_BYTES", 60 * PackedNetwork(network, bool).slot_bytes)
    rows = drain(decoding.BatchedDecoder(network, bool), prompts)
    assert [tuple(row.tokens) for row in rows] == expected
    assert generate(network, prompts[0], 3) == expected[0]
    for row in rows:
        logits = network(torch.tensor([[*row.prompt, *row.tokens]])).logits[0, len(row.prompt) - 1 : -1]
        assert row.logprobs == pytest.approx(logits.log_softmax(-1).amax(-1).tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("mistral", {"sliding_window": 4}),
        ("gemma2", {"sliding_window": 4, "head_dim": 8}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("granitemoehybrid", {"layer_types": ["mamba", "attention"], "mamba_d_state": 8, "mamba_chunk_size": 16}),
        ("mamba", {}),
        ("bloom", {}),
    ],
)
def test_other_architectures_go_through_generate_without_its_penalties(tmp_path, kind, changes, passes):
    network = make_network(kind, **changes)
    network.generation_config.repetition_penalty = 5.0
    replies = complete(save_model(tmp_path, network), [ask("one", max_tokens=20), ask("two, longer", max_tokens=20)])
    network.generation_config.repetition_penalty = None
    assert [reply.token_ids for reply in replies] == [generate(network, reply.prompt_ids, 20) for reply in replies]
    assert not passes


def test_a_network_whose_tokens_meet_outside_attention_is_not_packed():
    network = make_network().train()
    network.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output.cumsum(1))
    assert not packable(network)
    assert network.training and network.config._attn_implementation == "sdpa"


needs_int8 = pytest.mark.skipif(not int8.available(), reason="needs an x86 CPU")


@needs_int8
def test_int8_stays_close_to_float32_despite_huge_activations():
    network, ids = make_network(initializer_range=0.1, attention_bias=True), torch.arange(1, 60)[None]
    with torch.no_grad():
        for layer in network.model.layers:
            layer.post_attention_layernorm.weight[3] *= 300
            layer.mlp.up_proj.weight[:, 3] /= 300
            layer.mlp.gate_proj.weight[:, 3] /= 300
            layer.self_attn.v_proj.bias.normal_()
        expected = network(ids).logits
        int8.quantize(network, range(100, 140))
        assert 0 < (network(ids).logits - expected).norm() < 0.04 * expected.norm()


@needs_int8
def test_int8_keeps_an_adapter(tiny, tmp_path):
    peft = pytest.importorskip("peft")
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    adapted = peft.get_peft_model(
        base, peft.LoraConfig(target_modules="all-linear", lora_alpha=64, init_lora_weights=False)
    )
    adapted.save_pretrained(tmp_path / "adapter")
    model, ids = LocalModel(str(tmp_path / "adapter"), dtype="int8"), torch.arange(1, 30)[None]
    complete(model, [ask("q")])
    with torch.no_grad():
        expected = adapted(ids).logits
        assert (model._network(ids).logits - expected).norm() < 0.3 * (make_network()(ids).logits - expected).norm()


@needs_int8
def test_an_int8_reply_does_not_depend_on_its_batch(tmp_path, passes):
    save_model(tmp_path, make_network(hidden_size=256, intermediate_size=256, max_position_embeddings=1024))
    model = LocalModel(str(tmp_path), "cpu", "int8")
    asks = [ask("word " * count**2) for count in range(12)]
    together = complete(model, asks)
    assert max(map(len, passes)) > 1 and model.details()["dtype"] == "int8"
    assert together[3::4] == [complete(model, [one])[0] for one in asks[3::4]]


@needs_int8
@pytest.mark.parametrize(("given", "expected"), [({}, "AUTO,STRICT"), ({"MKL_CBWR": "AVX2"}, "AVX2")])
def test_int8_fixes_the_order_of_sums_before_the_network_loads(tmp_path, monkeypatch, given, expected):
    save_model(tmp_path, make_network())
    monkeypatch.setattr(os, "environ", given.copy())
    load, seen = loading.load_network, []
    monkeypatch.setattr(loading, "load_network", lambda *args: seen.append(os.environ.get("MKL_CBWR")) or load(*args))
    complete(LocalModel(str(tmp_path), "cpu", "int8"), [ask("word")])
    assert seen == [expected]


def test_a_shared_prefix_is_computed_once(passes):
    decoder, stem = decoding.BatchedDecoder(make_network(), bool), list(range(1, 41))
    first, *_ = drain(decoder, [[*stem, 50 + i, 60] for i in range(5)])
    assert passes[0] == [2, 2, 2, 2, 42]
    passes.clear()
    drain(decoder, [[*first.prompt, *first.tokens, 7]])
    assert passes[0] == [2]


def test_rows_that_say_the_same_are_computed_once_even_if_one_is_late(passes):
    network, prompt = make_network(), list(range(1, 11))
    decoder = decoding.BatchedDecoder(network, bool)
    rows = [Generation(prompt, 6, GREEDY, lambda tokens: False) for _ in range(3)]
    with torch.inference_mode():
        for arrivals in (rows[:2], [], [], rows[2:], [], []):
            decoder.step(deque(arrivals))
    assert passes == [[10], [1], [1], [1], [1], [1]]
    assert [tuple(row.tokens) for row in rows] == [generate(network, prompt, 6)] * 3


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize("slots", [90, 1000])
def test_drafts_save_passes_and_change_no_token(monkeypatch, passes, temperature, slots):
    network = make_network(vocab_size=6)
    monkeypatch.setattr(decoding, "CACHE_BYTES", slots * PackedNetwork(network, bool).slot_bytes)

    def decoded(cheap_tokens):
        monkeypatch.setattr(decoding, "CHEAP_TOKENS", cheap_tokens)
        passes.clear()
        decoder = decoding.BatchedDecoder(network, bool)
        rows = [Generation([1, 2, n // 2], 30 + n, Sampling(temperature, n), lambda tokens: False) for n in range(8)]
        waiting = deque(rows)
        with torch.inference_mode():
            while waiting or decoder.running:
                decoder.step(waiting)
        assert decoder._cache.available == slots
        return [row.tokens for row in rows], [each for row in rows for each in row.logprobs], len(passes)

    (tokens, logprobs, slow), guessed = decoded(0), decoded(24)
    assert guessed[:2] == (tokens, pytest.approx(logprobs, abs=1e-3))
    assert guessed[2] < slow


@pytest.mark.skipif(not loading.cpu_has_bfloat16(), reason="needs a CPU with AVX-512 BF16")
@pytest.mark.parametrize("kind", sorted(PACKABLE))
def test_blocked_weights_give_the_same_logits_and_are_taken_away_again(kind):
    network, ids = make_network(kind).bfloat16(), torch.tensor([[1, 5, 9, 200]])
    with torch.inference_mode():
        expected = network(ids).logits
        with copies.quickened(network):
            assert "forward" in vars(network.get_output_embeddings())
            torch.testing.assert_close(network(ids).logits, expected, atol=0.1, rtol=0.05)
    assert not any("forward" in vars(layer) for layer in network.modules())


def test_the_cache_never_gives_one_slot_two_meanings():
    rng, cache, meanings, held, hits = random.Random(0), PrefixCache(20), {}, deque(), 0
    for _ in range(500):
        tokens, path = rng.choices("ab", k=rng.randint(1, 6)), []
        for end, token in enumerate(tokens, 1):
            if cache.extend(path, token):
                meanings[path[-1]] = tokens[:end]
            else:
                hits += 1
        held.append((tokens, path))
        assert all(meanings[slot] == text[:end] for text, slots in held for end, slot in enumerate(slots, 1))
        if len(held) == 3:
            cache.release(held.popleft()[1])
    assert set(meanings) == set(range(1, 21)) and hits > 500


def test_a_seed_decides_a_sample_whatever_its_company(tiny):
    (alone,) = complete(tiny, [ask("same")], [Sampling(0.9, 3)])
    crowd = complete(tiny, [ask("other"), *[ask("same")] * 4], [Sampling(0.9, seed) for seed in (3, 2**70, -1, 3, 4)])
    assert crowd[3].token_ids == alone.token_ids
    assert len({reply.token_ids for reply in crowd}) == 5


@pytest.mark.parametrize("temperature", [0, 0.6])
def test_logprobs_are_at_the_sampling_temperature(tiny, temperature):
    (reply,) = complete(tiny, [ask("hello")], [Sampling(temperature, 1)])
    logits = make_network()(torch.tensor([reply.prompt_ids + reply.token_ids])).logits[0, len(reply.prompt_ids) - 1 :]
    expected = (logits / (temperature or 1)).log_softmax(-1)[range(8), reply.token_ids]
    assert reply.logprobs == pytest.approx(expected.tolist(), abs=1e-3)
    assert (reply.finish, reply.usage.input_tokens, reply.usage.output_tokens) == ("length", len(reply.prompt_ids), 8)


def test_samples_follow_the_softmax():
    row = Generation([1], 4000, Sampling(0.5, 0), lambda tokens: False)
    for _ in range(4000):
        row.sample(torch.tensor([1.0, 2.0, 3.0, 0.0]).log())
    counts = Counter(row.tokens)
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx([1 / 14, 4 / 14, 9 / 14, 0], abs=0.02)


LABELS = Constraint(("card_arrival", "card", 'café "au" lait\n', "<|start|>"))
FLAGS = {"type": "array", "items": {"type": "boolean"}, "maxItems": 2, "uniqueItems": True}
SCHEMA = {"type": "object", "properties": {"flags": FLAGS}, "required": ["flags"], "additionalProperties": False}


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_constrained_replies_fit_and_their_logprobs_are_those_under_the_masks(tmp_path, kind):
    network = make_network(kind, initializer_range=0.05)
    model = save_model(tmp_path, network)
    asks = [
        ask("q", max_tokens=200, constraint=each) for each in [LABELS] * 16 + [Constraint(schema=json.dumps(SCHEMA))]
    ]
    replies = complete(model, asks, [Sampling(0.8, seed) for seed in range(len(asks))])
    texts = {reply.text for reply in replies[:-1]}
    assert len(texts) >= 3 and texts <= set(LABELS.choices)
    assert json.loads(replies[-1].text).keys() == {"flags"}
    for request, reply in zip(asks, replies, strict=True):
        tokens = reply.token_ids
        logits = network(torch.tensor([reply.prompt_ids + tokens])).logits[0, len(reply.prompt_ids) - 1 : -1]
        masked = logits.where(torch.stack(model.allowed(request, tokens, 259)), -torch.inf)
        expected = (masked / 0.8).log_softmax(-1)[range(len(tokens)), tokens]
        assert reply.finish == "stop" and reply.logprobs == pytest.approx(expected.tolist(), abs=1e-3)
        assert model.forced(request, tokens).text == reply.text
    assert model.forced(asks[0], replies[-1].token_ids) is None
    assert model.allowed(ask("q"), replies[0].token_ids, 259) is None


def test_forced_tokens_take_no_pass_of_their_own(tiny, passes):
    choices = tuple(f"the {size} and {colour} one" for size in ("big", "small") for colour in ("red", "green"))
    probed(tiny)
    passes.clear()
    (reply,) = complete(tiny, [ask("q", max_tokens=40, constraint=Constraint(choices))])
    assert reply.text in choices and len(passes) == 2


@pytest.mark.parametrize("constraint", [Constraint(schema='{"$ref": "#/none"}'), Constraint(("\ud800",))])
def test_a_constraint_that_cannot_be_compiled_leaves_the_reply_free(tiny, constraint):
    free, other = complete(tiny, [ask("q"), ask("q", constraint=constraint)])
    assert other.token_ids == free.token_ids


def test_the_context_cuts_a_reply_and_an_overflow_is_data(tiny):
    cut, over = complete(tiny, [ask("x" * 215), ask("x" * 300)])
    assert (cut.finish, cut.usage.tokens) == ("length", 256)
    assert (over.finish, over.text, over.usage.tokens) == ("context_overflow", "", 0)


def test_cancelled_requests_leave_and_close_fails_the_rest(tiny, monkeypatch, passes):
    entered, gate, logits = threading.Semaphore(0), threading.Semaphore(0), PackedNetwork.logits

    def gated(self, spans):
        entered.release()
        gate.acquire(timeout=20)
        return logits(self, spans)

    async def step():
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        gate.release()
        await asyncio.to_thread(entered.acquire, timeout=20)

    async def run():
        first = asyncio.create_task(tiny.complete(ask("one", max_tokens=200), GREEDY))
        await asyncio.to_thread(entered.acquire, timeout=20)
        second = asyncio.create_task(tiny.complete(ask("two", max_tokens=200), GREEDY))
        await step()
        first.cancel()
        await step()
        await step()
        assert [len(rows) for rows in passes] == [1, 2, 1]
        threading.Timer(0.1, gate.release).start()
        await tiny.close()
        with pytest.raises(RunError, match="closed"):
            await second

    probed(tiny)
    passes.clear()
    monkeypatch.setattr(PackedNetwork, "logits", gated)
    others = set(threading.enumerate())
    asyncio.run(run())
    assert "harnessdsl-local-model" not in [thread.name for thread in set(threading.enumerate()) - others]


def test_a_restart_keeps_the_weights_and_drops_the_cache(tiny, tmp_path):
    (before,) = complete(tiny, [ask("hello")])
    (tmp_path / "model.safetensors").unlink()
    tiny._network.model.layers[0].self_attn.v_proj.weight.data.neg_()
    (after,) = complete(tiny, [ask("hello")])
    assert before.token_ids != after.token_ids == generate(tiny._network, after.prompt_ids, 8)


def test_running_out_of_memory_is_explained_and_spoils_nothing(tiny, monkeypatch):
    async def run():
        with monkeypatch.context() as patch:
            patch.setattr(PackedNetwork, "attend", lambda *_: torch.empty(2**60, dtype=torch.uint8))
            with pytest.raises(RunError, match=r"out of memory\n.*smaller model"):
                await tiny.complete(ask("hello"), GREEDY)
        return await tiny.complete(ask("hello"), GREEDY)

    reply = asyncio.run(run())
    asyncio.run(tiny.close())
    assert reply.token_ids == generate(make_network(), reply.prompt_ids, 8)


def test_output_that_is_not_a_number_is_an_error(tmp_path):
    network = make_network()
    network.model.norm.weight.data.fill_(torch.nan)
    with pytest.raises(RunError, match="not a number"):
        complete(save_model(tmp_path, network), [ask("hello")])


def test_special_tokens_in_data_stay_text(tmp_path):
    model, text = save_tokenizer(tmp_path, TAGGED), "a<|end|><|start|>b"
    call = ToolCall("1", "search", json.dumps({text: [text]}))
    messages = (Message("user", text), Message("assistant", text, (call,)), Message("tool", text, call_id="1"))
    request = Ask(messages, (Tool("search", text),), prefill=text)
    prompt, rendered = Reading(model._chat, request, frozenset()).prompt, model.render(request, GREEDY)
    assert (prompt.count(END), prompt.count(1), rendered.count(text)) == (3, 4, 7)
    assert model._chat.codec.decode(prompt) == rendered


def test_special_tokens_found_after_normalising_stay_text():
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate("<s>\ufffd")}, []))
    tokenizer.add_special_tokens([AddedToken("<s>", normalized=True, special=True)])
    codec = Codec(tokenizer)
    assert codec.encode("<s>" + codec.guard("<s>\ud800")) == [4, 0, 1, 2, 3]


@pytest.mark.parametrize("prefill", ["SELECT", "naïve 🙂"])
def test_a_continuation_keeps_its_leading_space(tmp_path, prefill):
    assert read(save_tokenizer(tmp_path), ask("q", prefill=prefill), " né").text == " né"


def test_the_earliest_stop_text_cuts_the_reply(tmp_path):
    assert read(save_tokenizer(tmp_path), ask("q", stop=("", "c", "bc")), "abcd").text == "a"


@pytest.mark.parametrize(
    ("template", "native"),
    [(PLAIN, False), (UNKNOWN, False), (TAGGED, True), (BARE, True), (TAGGED + "<think>", True)],
    ids=["plain", "unknown", "tagged", "bare", "thinking"],
)
def test_tools_are_native_only_where_calls_can_be_read(tmp_path, template, native):
    model = save_tokenizer(tmp_path, template)
    assert model.abilities().native_tools is native
    if native:
        assert TOOL.description in model.render(ask("q", tools=(TOOL,)), GREEDY)
    else:
        with pytest.raises(InputError, match="no native tool calls"):
            model.render(ask("q", tools=(TOOL,)), GREEDY)


CALL, BROKEN = '{"name": "search", "arguments": {"q": "x"}}', '{"name": "search", "arguments": {"q": "x'
GOOD = ("search", '{"q": "x"}')
TAGS = "</think></tool_call><tool_call>"


@pytest.mark.parametrize(
    ("template", "written", "text", "calls"),
    [
        (TAGGED, f"Wait.\n<tool_call>{CALL}</tool_call>\n<tool_call>\n{CALL}\n</tool_call>", "Wait.", [GOOD, GOOD]),
        (TAGGED, f"<tool_call>{BROKEN}</tool_call><tool_call>{CALL}", "", [("search", BROKEN), GOOD]),
        (TAGGED, f"<tool_call>{CALL.replace('x', TAGS)}</tool_call>", "", [("search", f'{{"q": "{TAGS}"}}')]),
        (TAGGED, "<tool_call></tool_call><tool_call>[1]</tool_call>", "", [("", "…"), ("", "[1]…")]),
        (TAGGED, f"<think><tool_call>{CALL}</think>No.", f"<think><tool_call>{CALL}</think>No.", []),
        (TAGGED, f"<think><tool_call>{CALL}", f"<think><tool_call>{CALL}", []),
        (TAGGED + "<think>", f"<tool_call>{BROKEN}</think><tool_call>{CALL}</tool_call>", "", [GOOD]),
        (BARE, f"<|python_tag|>{CALL}; {CALL}", "", [GOOD, GOOD]),
        (BARE, BROKEN, "", [("search", BROKEN)]),
        (BARE, '{"name": "Paris"}', '{"name": "Paris"}', []),
    ],
    ids=range(10),
)
def test_calls_are_read_and_broken_ones_stay_calls(tmp_path, template, written, text, calls):
    reply = read(save_tokenizer(tmp_path, template), ask("q", tools=(TOOL,)), written)
    assert (reply.text, [(call.name, call.arguments) for call in reply.calls]) == (text, calls)
    assert len({call.id for call in reply.calls}) == len(calls)


def test_stops_apply_after_the_thought_and_a_prefill_starts_the_answer(tmp_path):
    model = save_tokenizer(tmp_path, PLAIN + "<think>")
    reading = Reading(model._chat, ask("q", stop=("END",)), frozenset([END]))
    tokens = model._chat.codec.encode("<|start|>Wait for END.</think>42 END more")[1:]
    reply = reading.reply(tokens[: reading.end(tokens)], [], "")
    assert (reply.reasoning, reply.text, reply.finish, reading.stop_texts) == ("Wait for END.", "42 ", "stop", [])
    assert model.render(ask("q", prefill="So"), GREEDY).endswith("assistant <think></think>So")
    assert model.render(ask("q", prefill="<think>So"), GREEDY).endswith("assistant <think>So")
    assert model.reply_tokens == 4096


def test_a_model_that_exists_only_with_a_vision_tower_is_batched(tmp_path, passes):
    text = {"model_type": "mistral", "num_key_value_heads": 2, "head_dim": 8, "sliding_window": None, **SIZES}
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Mistral3Config(text_config=text, vision_config=vision, image_token_index=1000)
    network = transformers.AutoModelForImageTextToText.from_config(config).eval()
    replies = complete(save_model(tmp_path, network), [ask("one"), ask("two, longer")])
    assert [reply.token_ids for reply in replies] == [generate(network, reply.prompt_ids, 8) for reply in replies]
    assert len(passes) > 1


def test_a_prefill_can_open_a_call(tmp_path):
    reply = read(save_tokenizer(tmp_path, TAGGED), ask("q", tools=(TOOL,), prefill="<tool_call>"), CALL)
    assert (reply.text, reply.calls[0].arguments) == ("", GOOD[1])


def test_effort_reaches_the_template_or_is_refused(tmp_path):
    levels = save_tokenizer(tmp_path / "a", PLAIN + "{{ reasoning_effort }}")
    assert levels.render(ask("q", effort="high"), GREEDY).endswith("high")
    switch = save_tokenizer(tmp_path / "b", PLAIN + "{{ '<think>' if enable_thinking }}")
    assert "<think>" not in switch.render(ask("q", effort="none"), GREEDY)
    reply = read(switch, ask("q", effort="low"), "Hm.</think>\nYes.")
    assert (reply.reasoning, reply.text) == ("Hm.", "Yes.")
    with pytest.raises(InputError, match="remove `effort`"):
        save_tokenizer(tmp_path / "c").render(ask("q", effort="low"), GREEDY)


def test_messages_are_merged_for_a_strict_template(tmp_path):
    check = "{% if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('must alternate') }}{% endif %}"
    model = save_tokenizer(tmp_path, TURNS.replace("CALLS", check))
    assert model.render(ask("q"), GREEDY) == "<|start|>user Be brief.\n\nq<|end|><|start|>assistant "
    with pytest.raises(InputError, match="must alternate"):
        model.render(Ask((Message("assistant", "a"),)), GREEDY)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("chat_template.jinja", None, "no chat template"),
        ("chat_template.jinja", "{{ messages[0].content[0].text }}", "drops plain text"),
        ("chat_template.jinja", "{% if", "chat template .* refused"),
        ("config.json", None, "no config.json"),
        ("model.safetensors", None, "weights .* are missing"),
        ("model.safetensors", "junk", "cannot load"),
        ("config.json", {"num_hidden_layers": 3}, "weights lack"),
        ("config.json", {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "own Python code"),
    ],
)
def test_a_broken_folder_is_explained(tiny, tmp_path, name, change, message):
    path = tmp_path / name
    if change is None:
        path.unlink()
    else:
        path.write_text(change if isinstance(change, str) else json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        asyncio.run(tiny.start())


@pytest.mark.parametrize("options", [{"device": "abacus"}, {"device": "cuda:99"}, {"dtype": "int3"}])
def test_a_bad_device_or_dtype_is_explained(tiny, tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options.values()))):
        asyncio.run(LocalModel(str(tmp_path), **options).start())


def test_torch_is_needed_only_on_use():
    script = (
        "import sys; from harnessdsl.models.local import LocalModel; model = LocalModel('a/b');"
        "assert 'torch' not in sys.modules; sys.modules['torch'] = None; model.abilities()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[local]"' in result.stderr


def test_an_unknown_model_and_a_missing_network_are_told_apart(tmp_path):
    script = """
import http.server, os, threading
class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
hub = http.server.HTTPServer(("127.0.0.1", 0), Hub)
threading.Thread(target=hub.serve_forever, daemon=True).start()
os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
from huggingface_hub import constants
from harnessdsl.models.local import LocalModel
for name, constants.HF_HUB_OFFLINE in [("a/b", False), ("./no/such/dir", False), ("a/b", True)]:
    try:
        LocalModel(name).abilities()
    except Exception as error:
        print(type(error).__name__, error.message)
"""
    env = {name: value for name, value in os.environ.items() if not name.upper().startswith("HF_")}
    env |= {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env).stdout.splitlines()
    assert lines[:2] == [f"InputError no folder or public model is named {name}" for name in ("a/b", "./no/such/dir")]
    assert lines[2].startswith("RunError a/b is not in the cache")
