"""Times LocalModel against batched `generate` on the same generated requests, and checks that the replies agree."""

import argparse
import asyncio
import random
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from harnessdsl.models.local import LocalModel
from harnessdsl.runtime.interfaces import Sampling
from harnessdsl.runtime.vocabulary import Ask, Message, Reply

COLUMNS = ["price", "weight", "height", "rating", "stock", "age", "width", "speed", "score", "length"]


def question(rng: random.Random) -> tuple[Message, Message]:
    table, (a, b, c) = rng.choice(["bikes", "lamps", "boats", "desks", "kites"]), rng.sample(COLUMNS, 3)
    low, high = rng.randrange(100), rng.randrange(100, 999)
    text = (
        f"CREATE TABLE {table} (name TEXT, {a} INTEGER, {b} INTEGER, {c} INTEGER)\n"
        f"What are the names of the {table} whose {a} is above {low} and whose {b} is below {high}?"
    )
    query = f"SELECT name FROM {table} WHERE {a} > {low} AND {b} < {high};"
    return Message("user", text), Message("assistant", query)


def requests(count: int) -> list[Ask]:
    rng = random.Random(0)
    examples = [message for _ in range(3) for message in question(rng)]
    shared = (Message("system", "Answer each question with one SQLite query."), *examples)
    return [Ask((*shared, question(rng)[0]), max_tokens=32) for _ in range(count)]


async def ours(model: LocalModel, asks: list[Ask], batch: int) -> tuple[float, list[Reply]]:
    await model.start()
    slots = asyncio.Semaphore(batch)

    async def one(ask: Ask) -> Reply:
        async with slots:
            return await model.complete(ask, Sampling())

    start = time.perf_counter()
    replies = await asyncio.gather(*map(one, asks))
    seconds = time.perf_counter() - start
    await model.close()
    return seconds, replies


def theirs(model_id: str, dtype: str, prompts: list[str], batch: int) -> tuple[float, list[str]]:
    tokenizer = AutoTokenizer.from_pretrained(model_id, padding_side="left")
    network = AutoModelForCausalLM.from_pretrained(model_id, dtype=getattr(torch, dtype))
    start, texts = time.perf_counter(), []
    for first in range(0, len(prompts), batch):
        inputs = tokenizer(prompts[first : first + batch], padding=True, add_special_tokens=False, return_tensors="pt")
        output = network.generate(**inputs, do_sample=False, max_new_tokens=32)
        texts += tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    return time.perf_counter() - start, texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--requests", type=int, default=64)
    parser.add_argument("--batch", type=int, default=LocalModel.concurrency)
    options = parser.parse_args()

    model, asks = LocalModel(options.model, "cpu", options.dtype), requests(options.requests)
    seconds, replies = asyncio.run(ours(model, asks, options.batch))
    dtype = model.details()["dtype"]
    baseline, texts = theirs(options.model, dtype, [model.render(ask, Sampling()) for ask in asks], options.batch)
    same = sum(reply.text == text for reply, text in zip(replies, texts, strict=True))
    read, written = sum(r.usage.input_tokens for r in replies), sum(r.usage.output_tokens for r in replies)
    print(f"{len(asks)} requests in {dtype}, averaging {read // len(asks)} tokens in and {written // len(asks)} out")
    print(f"LocalModel {seconds:.1f} s, generate {baseline:.1f} s: {baseline / seconds:.1f} times as fast")
    print(f"{same} of {len(asks)} replies are identical")
    # Half precision rounds near ties either way.
    if same < len(asks) * (1 if dtype == "float32" else 0.8):
        raise SystemExit("the replies disagree")


if __name__ == "__main__":
    main()
