"""Single HTTP attempts through the openai package. This is the only module that imports it."""

import asyncio
import logging

import httpx2
import openai

from harnessdsl.errors import InputError, Outage, RunError
from harnessdsl.models.endpoint.address import URL_HINT, Address
from harnessdsl.models.endpoint.answer import Answer

CONNECT_SECONDS = 20.0


class Connection:
    """Belongs to one event loop.

    Each request in flight has a client of its own, which is then reused. A shared pool scans all of its connections
    for every request, so its cost for each grows with their number.
    """

    def __init__(self, address: Address) -> None:
        try:
            httpx2.URL(address.url)
        except httpx2.InvalidURL:
            raise InputError("the base URL has a malformed host", URL_HINT) from None
        self._address = address
        self._tls = httpx2.create_ssl_context()
        self._options: openai.RequestOptions = {
            "headers": {"Authorization": address.authorization or openai.omit},
            "params": address.query,
        }
        self._clients: list[openai.AsyncOpenAI] = []
        self._idle: list[openai.AsyncOpenAI] = []
        self._reached = False
        if address.query:
            logging.getLogger("httpx2").addFilter(self._hide_query)

    async def send(self, path: str, content: bytes | None, seconds: float) -> Answer:
        """POST the content, or GET without any. Every status is an Answer."""
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            async with asyncio.timeout(seconds):
                if content is None:
                    response = await client.get(path, cast_to=httpx2.Response, options=self._options)
                else:
                    response = await client.post(path, cast_to=httpx2.Response, content=content, options=self._options)
        except openai.APIStatusError as error:
            response = error.response
        except TimeoutError:
            raise Outage(f"{self._address.url} did not answer in {seconds:g} seconds") from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise self._broken(error.__cause__ or error) from None
        finally:
            self._idle.append(client)
        self._reached = True
        return Answer(response.status_code, response.headers, self._address.hide_keys(response.text))

    async def close(self) -> None:
        logging.getLogger("httpx2").removeFilter(self._hide_query)
        for client in self._clients:
            await client.close()

    def _new_client(self) -> openai.AsyncOpenAI:
        client = openai.AsyncOpenAI(
            api_key="replaced by the Authorization header",
            base_url=self._address.url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=httpx2.AsyncClient(verify=self._tls, follow_redirects=False),
        )
        self._clients.append(client)
        return client

    def _broken(self, cause: BaseException) -> Outage | RunError:
        reason = self._address.hide_all(str(cause) or type(cause).__name__)
        if not self._reached and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return RunError(
                f"cannot connect to {self._address.url}: nothing is listening there, or it is out of reach ({reason})",
                "start the server, or correct --base-url",
            )
        return Outage(f"the connection to {self._address.url} broke: {reason}")

    def _hide_query(self, record: logging.LogRecord) -> bool:
        """The HTTP library logs each request's whole URL."""
        record.msg, record.args = self._address.hide_all(record.getMessage()), ()
        return True
