"""A language model behind OpenAI's chat API, with a store of its replies. Free of JAX."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import digest, read_record, write_record
from vhda_jax.core.settings import require_within

KEY = "VHDA_API_KEY"
"""Not OPENAI_API_KEY, which would then go to whatever server is named."""
_SENT_HEADERS = (
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_LONGEST_REPLY = 120
_TEMPERATURE = 0.8
_BROKEN_IN_A_ROW = 10


@dataclass(frozen=True, kw_only=True)
class Server:
    """Where the method llm finds its language model. Raises `UserError` for a bad field."""

    base_url: str | None = None
    """For llm: an OpenAI-style API, such as http://127.0.0.1:8080/v1. Parts of your dialogs are
    sent there. Any key is read from VHDA_API_KEY."""
    llm: str | None = None
    """The language model's name, if the server has several."""
    token_budget: int = 2_000_000
    """Stop once this many tokens have been used, prompts included. Stored replies are free.
    In an experiment, each synthetic set has such a budget."""
    concurrency: int = 8
    """Requests at a time."""
    timeout: float = 120.0
    """Seconds to wait for a reply."""
    retries: int = 5
    """Of a request that times out, finds no server, or is told to wait."""

    def __post_init__(self) -> None:
        require_within(self, "token_budget concurrency", 1)
        require_within(self, "timeout", 0.001, 10**6)
        require_within(self, "retries", 0)
        if self.base_url is None:
            return
        try:
            url = urlsplit(self.base_url)
            is_address = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            is_address = False
        # The address is not quoted, since it may hold a secret.
        if not is_address or " " in self.base_url or not self.base_url.isprintable():
            raise UserError(
                "base_url must be an address like http://127.0.0.1:8080/v1, with no spaces."
            )
        if "@" in url.netloc or url.query:
            raise UserError(f"base_url may hold no password or query. Put the key in {KEY}.")


class Prompt(NamedTuple):
    messages: list[dict[str, str]]
    seed: int


class Reply(msgspec.Struct, frozen=True):
    text: str
    whole: bool
    """False if the server cut it off."""
    tokens: int


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    total_tokens: int = 0


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class Chat:
    """Asks `server`, and keeps each reply in `folder`, so that none is paid for twice.

    A reply is stored by its prompt and the model's name, so the server may move.

    Raises `UserError` if the server cannot be reached, or does not say which model it has.
    """

    def __init__(self, server: Server, folder: Path) -> None:
        self._server, self._folder, self._key = server, folder, os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{KEY} has a character that no key can have.")
        try:
            import openai
        except ImportError:
            raise UserError("llm needs its extra. In the checkout: pip install '.[llm]'") from None
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=urlsplit(str(server.base_url)).hostname not in _THIS_MACHINE,  # No proxy.
            event_hooks={"request": [self._own_headers]},
        )
        self._client = openai.OpenAI(
            base_url=server.base_url,
            api_key="unused",
            timeout=server.timeout,
            max_retries=server.retries,
            http_client=http,
        )
        self.model = self._chosen_model()
        self.tokens = self.stored = self._broken = 0
        """The tokens used so far, and the replies that were in the folder already."""
        self._lock = Lock()

    def __call__(self, prompts: Sequence[Prompt]) -> list[Reply | None]:
        """Each prompt's reply, or None where the server's answer was no chat completion.

        Raises `UserError` once the budget is spent, or if the server fails.
        """
        pool = ThreadPoolExecutor(self._server.concurrency, "chat")
        try:
            return list(pool.map(self._reply, prompts))
        finally:
            pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        self._client.close()

    def _reply(self, prompt: Prompt) -> Reply | None:
        asked: dict[str, Any] = {"model": self.model, **prompt._asdict()}
        asked |= {"temperature": _TEMPERATURE, "max_tokens": _LONGEST_REPLY}
        if (path := self._folder / f"{digest(asked)}.json").exists():
            with self._lock:
                self.stored += 1
            return read_record(path, Reply)
        if self.tokens >= self._server.token_budget:
            raise UserError(
                f"The budget of {self._server.token_budget:,} tokens is spent. The replies so far "
                "are stored, so the same command goes on from here, with as many again."
            )
        with self._explained():
            body = self._client.post("/chat/completions", body=asked, cast_to=bytes)
        # A server that does not count its tokens must not escape the budget.
        tokens, reply = len(msgspec.json.encode(prompt)) // 3 + _LONGEST_REPLY, None
        try:
            completion = msgspec.json.decode(body, type=_Completion)
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        else:
            choice = completion.choices[0]
            tokens = (completion.usage and completion.usage.total_tokens) or tokens
            text = self._without_key(choice.message.content or "")
            reply = Reply(text, choice.finish_reason in ("stop", None), tokens)
            write_record(path, reply)
        with self._lock:
            self.tokens += tokens
            self._broken = 0 if reply else self._broken + 1
        if self._broken >= _BROKEN_IN_A_ROW:
            raise UserError(f"{self._server.base_url}: its answers are no chat completions.")
        return reply

    def _chosen_model(self) -> str:
        """It asks even if one is named, to find a wrong address before any long work."""
        import openai

        # A key may be allowed to chat, and not to list.
        unlisted = (openai.NotFoundError, openai.PermissionDeniedError) if self._server.llm else ()
        with self._explained(), suppress(*unlisted):
            body = self._client.get("/models", cast_to=bytes)
        if self._server.llm:
            return self._server.llm
        try:
            names = [each.id for each in msgspec.json.decode(body, type=_Models).data]
        except (msgspec.DecodeError, UnicodeDecodeError):
            names = []
        if len(names) != 1:
            listed = f"has {ascii(names[:20])[1:-1]}" if names else "lists no model"
            raise UserError(f"{self._server.base_url}: {listed}. Name one with --llm.")
        return names[0]

    def _own_headers(self, request: Any) -> None:
        """The client adds what the environment holds for OpenAI, which is not this server's."""
        for name in set(request.headers).difference(_SENT_HEADERS):
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import openai

        url = self._server.base_url
        try:
            yield
        except openai.APITimeoutError:
            raise UserError(
                f"{url}: gave no reply in {self._server.timeout:g} seconds. "
                "Give a longer --timeout, or a lower --concurrency."
            ) from None
        except openai.APIConnectionError:
            raise UserError(f"{url}: cannot be reached. Is the server running?") from None
        except openai.APIStatusError as error:
            advice = {
                401: f" Put its key in {KEY}.",
                404: " The address usually ends in /v1.",
                429: " Give a lower --concurrency, or try later.",
            }.get(error.status_code, "")
            said = ascii(self._without_key(error.response.text)[:300])
            raise UserError(f"{url}: answered {error.status_code}, {said}.{advice}") from None

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, f"${KEY}") if len(self._key) >= 8 else text
