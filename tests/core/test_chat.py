import threading
import traceback
from contextlib import closing

import pytest

from tests.chat_server import completion, serving
from vhda_jax.core.chat import KEY, Chat, Prompt, Reply, Server
from vhda_jax.core.errors import UserError

pytest.importorskip("openai")

PROMPTS = [Prompt([{"role": "user", "content": "Hello"}], seed) for seed in range(12)]
SECRET = "sk-0123456789"


def echo(asked):
    return completion(str(asked["seed"]))


def ask(server, folder, prompts=PROMPTS, **settings):
    with closing(Chat(Server(base_url=server.url, **settings), folder)) as chat:
        return chat(prompts), chat


def test_requests_run_side_by_side_and_replies_keep_their_order(tmp_path):
    together = threading.Barrier(4, timeout=30)
    with serving(lambda asked: (together.wait(), echo(asked))[1]) as server:
        replies, chat = ask(server, tmp_path, concurrency=4)
    assert [reply.text for reply in replies] == [str(seed) for seed in range(12)]
    assert (chat.tokens, {each["model"] for each in server.asked}) == (120, {"small"})


def test_a_budget_stops_it_and_no_reply_is_paid_for_twice(tmp_path):
    with serving(echo) as server:
        for paid in (5, 10):
            with pytest.raises(UserError, match="budget of 45 tokens"):
                ask(server, tmp_path, token_budget=45, concurrency=1)
            assert len(server.asked) == paid
        replies, chat = ask(server, tmp_path, token_budget=45, concurrency=1)
        assert (len(server.asked), chat.tokens, chat.stored) == (12, 20, 10)
        assert ask(server, tmp_path / "new")[0] == replies
        assert ask(server, tmp_path, llm="another")[1].stored == 0


def test_a_server_that_counts_no_tokens_does_not_escape_the_budget(tmp_path):
    answer = 200, {"choices": [{"message": {"content": "Hi"}}]}
    with serving(lambda _: answer) as server, pytest.raises(UserError, match="budget"):
        ask(server, tmp_path, token_budget=300, concurrency=1)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_failure_is_tried_again_and_a_lasting_one_is_named(status, tmp_path):
    with serving(lambda asked: echo(asked) if len(server.asked) > 2 else (status, {})) as server:
        assert ask(server, tmp_path, PROMPTS[:1], retries=2)[0] == [Reply("0", True, 10)]
    with serving(lambda _: (status, {"error": "busy"})) as server:
        with pytest.raises(UserError, match=f"answered {status}.*busy"):
            ask(server, tmp_path, PROMPTS[1:2], retries=2)
        assert len(server.asked) == 3


def test_cut_off_and_empty_replies_are_told_as_such(tmp_path):
    answers = [completion("I want", "length"), completion(None), completion("", "content_filter")]
    with serving(lambda asked: answers[asked["seed"]]) as server:
        replies, _ = ask(server, tmp_path, PROMPTS[:3])
    assert [(each.text, each.whole) for each in replies] == [
        ("I want", False),
        ("", True),
        ("", False),
    ]


@pytest.mark.parametrize("body", [b'{"choices": [', b"<html>", b"\xff\xfe", {"choices": []}, []])
def test_bad_json_is_not_stored_and_ends_the_run_if_it_lasts(body, tmp_path):
    with serving(lambda asked: (200, body) if asked["seed"] else echo(asked)) as server:
        assert ask(server, tmp_path, PROMPTS[:2])[0] == [Reply("0", True, 10), None]
        assert len(list(tmp_path.iterdir())) == 1
        with pytest.raises(UserError, match="no chat completions"):
            ask(server, tmp_path, concurrency=1)


def test_a_dead_server_and_a_silent_one(tmp_path):
    release = threading.Event()
    with serving(lambda asked: (release.wait(30), echo(asked))[1]) as server:
        with pytest.raises(UserError, match=r"no reply in 0\.5 seconds"):
            ask(server, tmp_path, PROMPTS[:1], llm="small", timeout=0.5, retries=0)
        release.set()
    with pytest.raises(UserError, match="cannot be reached"):
        Chat(Server(base_url=server.url, llm="small", retries=0), tmp_path)


def test_only_its_own_key_is_sent_and_that_is_neither_shown_nor_stored(tmp_path, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-gateway: theirs")
    monkeypatch.delenv(KEY, raising=False)
    answers = [completion("Hi"), completion(SECRET), (401, {"error": f"{SECRET} is wrong"})]
    with serving(lambda asked: answers[asked["seed"]]) as server:
        ask(server, tmp_path, PROMPTS[:1])
        monkeypatch.setenv(KEY, SECRET + "\n")
        with pytest.raises(UserError, match=f"401.*{KEY}") as error:
            ask(server, tmp_path, PROMPTS[:3], concurrency=1)
    assert [each.get("authorization") for each in server.headers] == [
        None,
        *[f"Bearer {SECRET}"] * 2,
    ]
    assert "theirs" not in str(server.headers)
    assert SECRET not in "".join(traceback.format_exception(error.value))
    assert all(SECRET not in path.read_text() for path in tmp_path.iterdir())


def test_a_redirect_takes_the_dialogs_nowhere_else(tmp_path):
    with (
        serving(echo) as other,
        serving(lambda _: (307, b"", {"location": f"{other.url}/chat/completions"})) as server,
        pytest.raises(UserError, match="answered 307"),
    ):
        ask(server, tmp_path)
    assert not other.asked


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(tmp_path, monkeypatch):
    with serving(echo) as proxy, serving(echo) as server:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        ask(server, tmp_path)
    assert (len(server.asked), proxy.asked) == (12, [])


@pytest.mark.parametrize("models", [(), ("one", "two")])
def test_the_model_must_be_named_unless_there_is_just_one(models, tmp_path):
    with serving(echo, models) as server, pytest.raises(UserError, match="Name one with --llm"):
        ask(server, tmp_path)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:8080",
        "",
        "ftp://127.0.0.1",
        "http://127.0.0.1:port",
        "http://[",
        "http://127.0.0.1/v1\r",
        " http://127.0.0.1/v1",
        "http:///v1",
        f"http://me:{SECRET}@127.0.0.1/v1",
        f"http://127.0.0.1/v1?key={SECRET}",
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(UserError, match="base_url") as error:
        Server(base_url=url)
    assert SECRET not in str(error.value)
