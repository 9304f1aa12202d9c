"""Lookup and download, against a made-up corpus on a loopback server."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pooch
import pytest

from vhda_jax.core.errors import UserError
from vhda_jax.corpus import load_corpus, registry

CONTENTS = b'{"id": "1", "turns": [{"speaker": "user", "text": "Hi"}]}\n'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.contents)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.contents = 0, 200, CONTENTS
        url = f"http://127.0.0.1:{server.server_port}/toy.jsonl"
        file = registry.RemoteFile(url, hashlib.sha256(CONTENTS).hexdigest())
        entry = registry.Entry("A toy", "Nobody", "CC0", url, {"train": file})
        monkeypatch.setattr(registry, "public_corpora", lambda: {"toy": entry})
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("VHDA_DATA_DIR", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["toy.jsonl", "toy.jsonl.gz"])
def test_the_data_folder_comes_first(server, tmp_path, name):
    path = tmp_path / "data" / "toy" / name
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(CONTENTS) if name.endswith(".gz") else CONTENTS)
    assert load_corpus("toy").files == (path,)
    assert server.requests == 0


def test_a_download_is_cached_until_it_is_damaged(server):
    corpus = load_corpus("toy")
    assert load_corpus("toy") == corpus
    assert server.requests == 1
    corpus.files[0].write_bytes(b"damaged")
    assert load_corpus("toy") == corpus
    assert server.requests == 2


@pytest.mark.parametrize(("status", "message"), [(200, "sha256"), (404, "answered 404")])
def test_a_bad_download_is_refused_and_not_kept(server, tmp_path, status, message):
    server.status, server.contents = status, b"something else"
    with pytest.raises(UserError, match=message):
        load_corpus("toy")
    assert not list((tmp_path / "cache" / "toy").iterdir())


def test_without_a_network_the_error_says_what_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match="cannot be reached") as caught:
        load_corpus("toy")
    for part in ("/toy.jsonl", tmp_path / "cache" / "toy", tmp_path / "data" / "toy"):
        assert str(part) in str(caught.value)


def test_every_registered_file_has_a_checksum():
    for entry in registry.public_corpora().values():
        assert "train" in entry.files
        for file in entry.files.values():
            assert file.url.startswith("https://")
            assert len(bytes.fromhex(file.sha256)) == 32
