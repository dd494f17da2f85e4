"""The Model that joins the parts. It imports the heavy ones only when they are needed."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from harnessdsl.errors import InputError
from harnessdsl.models.local.adapters import Adapter
from harnessdsl.models.local.token_model import Sampled, TokenModel
from harnessdsl.runtime.interfaces import Capabilities, Sampling
from harnessdsl.runtime.vocabulary import Ask, Message, Value

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from harnessdsl.models.local.chat import Chat
    from harnessdsl.models.local.engine import Engine
    from harnessdsl.models.local.reading import Reading

REASONING_TOKENS = 4096
"""The default length of a reply that may start with a thought."""


class LocalModel(TokenModel):
    """A causal language model from the Hugging Face hub, a folder or an adapter. Concurrent calls share one batch."""

    constrains = True

    def __init__(self, model_id: str, device: str | None = None, dtype: str | None = None) -> None:
        self.name = f"local:{model_id}"
        self._id, self._device, self._dtype = model_id, device, dtype
        self._network: PreTrainedModel | None = None
        self._precision: str | None = None
        self._engine: Engine | None = None
        self._loading: Future[PreTrainedModel] | None = None

    async def start(self) -> Capabilities:
        await self._started()
        return self.abilities()

    async def _sample(self, reading: Reading, most: int, sampling: Sampling) -> Sampled:
        from harnessdsl.models.local.generation import Generation

        request = Generation(reading.prompt, most, sampling, reading.stops, self._matcher(reading))
        (await self._started()).submit(request)
        await asyncio.wrap_future(request.future)
        return request.tokens, request.logprobs

    def details(self) -> dict[str, Value]:
        if self._network is None:
            return {}
        return {
            "revision": self._revision,
            "dtype": self._precision or str(self._network.dtype).removeprefix("torch."),
            "device": str(self._network.device),
            **{library: version(library) for library in (*self._libraries, "tokenizers")},
        }

    async def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.close()

    @cached_property
    def _adapter(self) -> Adapter | None:
        return Adapter.find(self._id)

    @property
    def _base_id(self) -> str:
        return self._adapter.base if self._adapter else self._id

    @property
    def _base_revision(self) -> str | None:
        return self._adapter.base_revision if self._adapter else None

    @property
    def _libraries(self) -> tuple[str, ...]:
        return ("torch", "transformers", "llguidance", *(["peft"] if self._adapter else []))

    @cached_property
    def _folder(self) -> Path:
        for library in self._libraries:
            if find_spec(library) is None:
                raise InputError(
                    f"{self.name} needs {library}, which is not installed",
                    'in the harnessdsl folder, run `pip install ".[local]"`; or use an endpoint with openai:NAME',
                )
        from harnessdsl.models.local.files import tokenizer_folder

        return tokenizer_folder(self._base_id, self._base_revision)

    @cached_property
    def _chat(self) -> Chat:
        folder = self._folder
        from harnessdsl.models.local.chat import Chat
        from harnessdsl.models.local.loading import load_tokenizer

        chat = Chat(load_tokenizer(self._id, folder), self._id)
        if chat.thinks and "reply_tokens" not in vars(self):
            self.reply_tokens = REASONING_TOKENS
        return chat

    async def _started(self) -> Engine:
        if self._network is None:
            if self._loading is None or (self._loading.done() and self._loading.exception()):
                self._loading = Future()
                self._loading.set_running_or_notify_cancel()  # One caller's cancellation must not reach the others.
                # Not asyncio.to_thread, which would make Ctrl-C wait for a download.
                threading.Thread(target=self._load_into, args=(self._loading,), daemon=True).start()
            self._network = await asyncio.wrap_future(self._loading)
        if self._engine is None:
            from harnessdsl.models.local.engine import Engine

            self._engine = Engine(self._network)
        return self._engine

    def _load_into(self, future: Future[PreTrainedModel]) -> None:
        try:
            future.set_result(self._load())
        except Exception as error:
            future.set_exception(error)

    def _load(self) -> PreTrainedModel:
        chat = self._chat
        from harnessdsl.models.local import files, int8, loading

        device = loading.choose_device(self._device or ("cpu" if self._dtype == "int8" else None))
        dtype = loading.choose_dtype(self._dtype, device)
        if self._dtype == "int8":
            int8.fix_order_of_sums()
        files.fetch_weights(self._base_id, self._folder)
        network = loading.load_network(self._id, self._folder, device, dtype, self._adapter)
        self._end_tokens = loading.end_tokens(network, chat.end_token)
        self._context = loading.context_length(network)
        self._revision = files.revision(self._id, self._adapter.folder if self._adapter else self._folder)
        self._precision = str(dtype).removeprefix("torch.")
        if self._precision == "int8":
            int8.quantize(network, self.prompt_ids(Ask((Message("user", int8.CALIBRATION),)))[: self._context])
        self._backend = f"{self._id}@{self._revision[:12]} {self._precision} {device.type}"
        return network
