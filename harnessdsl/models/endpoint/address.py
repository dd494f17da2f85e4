"""Where an endpoint is, with its secrets kept apart from what may be shown."""

import json
import os
import re
from base64 import b64encode
from urllib.parse import SplitResult, parse_qsl, quote, quote_plus, unquote, urlsplit

from harnessdsl.errors import InputError

DEFAULT_URL = "https://api.openai.com/v1"
HIDDEN = "[hidden]"
SHORTEST_REAL_KEY = 12
URL_HINT = "give --base-url or OPENAI_BASE_URL as http://HOST:PORT/v1 or https://HOST/v1"


class Address:
    """`url` may be shown. `query` and `authorization` may not."""

    def __init__(self, base_url: str | None, api_key: str | None) -> None:
        parts = _split((base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL).strip())
        key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("the API key has a character that HTTP cannot carry", "copy it into OPENAI_API_KEY again")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self.is_openai = f".{parts.hostname}".endswith(".api.openai.com")
        self.query = dict(parse_qsl(parts.query, keep_blank_values=True))
        self.authorization = f"Bearer {key}" if key else None
        secrets = [key, *(value for name, value in self.query.items() if name != "api-version")]
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            token = b64encode(f"{user}:{password}".encode()).decode()
            self.authorization = f"Basic {token}"
            secrets += [user, password, token]
        spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def hide_keys(self, text: str) -> str:
        """Hide secrets in data. A short one may be a placeholder such as `none`, which data is free to hold."""
        for secret in self._secrets:
            if len(secret) >= SHORTEST_REAL_KEY:
                text = text.replace(secret, HIDDEN)
        return text

    def hide_all(self, text: str) -> str:
        """Hide secrets in a message, the short ones too where they stand as words."""
        text = self.hide_keys(text)
        for secret in self._secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), escaped, escaped.replace("/", "\\/")}


def _split(url: str) -> SplitResult:
    """A malformed URL is never quoted, since no rule can find the key in it."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            fault = "does not start with http:// or https://"
        elif not parts.hostname or parts.port == 0:
            fault = "has no host, or has port 0"
        elif " " in url or not url.isprintable():
            fault = "has a space or a control character"
        else:
            parts.hostname.encode("idna")
            return parts
    except ValueError:
        fault = "has a malformed host or port"
    raise InputError(f"the base URL {fault}", URL_HINT)
