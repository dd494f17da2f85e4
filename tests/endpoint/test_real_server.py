import pytest

from harnessdsl.errors import RunError
from harnessdsl.models.endpoint import EndpointModel
from harnessdsl.runtime.interfaces import Sampling
from tests.endpoint.support import ask, run
from tests.real_server import MODEL, real_server


@pytest.mark.real_model
def test_against_transformers_serve():
    from transformers import AutoTokenizer

    question = "What is the capital of France?"

    async def main(model, url):
        await model.start()
        assert model.details()["server"] == "transformers serve"
        reply = await model.complete(ask(question, max_tokens=12), Sampling())
        assert "Paris" in reply.text
        chat = [{"role": "user", "content": question}]
        prompt = AutoTokenizer.from_pretrained(MODEL, local_files_only=True).apply_chat_template(
            chat, add_generation_prompt=True
        )
        assert (reply.usage.input_tokens, reply.usage.estimated) == (len(prompt["input_ids"]), False)

        stopped = await model.complete(ask(question, max_tokens=12, stop=("Paris",)), Sampling())
        assert stopped.text == reply.text.partition("Paris")[0]

        story = ask("Invent a strange story.", max_tokens=10)
        first, again, other = [await model.complete(story, Sampling(1.0, seed)) for seed in (1, 1, 2)]
        assert first.text == again.text != other.text
        assert first.finish == "length"

        assert (await model.complete(ask("word " * 9000), Sampling())).finish == "context_overflow"
        with pytest.raises(RunError, match="cannot continue a message"):
            await model.complete(ask(question, prefill="It is"), Sampling())
        unknown = EndpointModel("absent", url)
        with pytest.raises(RunError, match="not a model that the server knows"):
            await unknown.complete(ask(), Sampling())
        await unknown.close()

    with real_server() as url:
        model = EndpointModel(MODEL, url)
        run(model, main(model, url))
