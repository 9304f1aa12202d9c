"""A chat server on loopback, whose answers a test chooses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish="stop", tokens=10):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": {"total_tokens": tokens}}


@contextmanager
def serving(answer, models=("small",)):
    """`answer` takes a request's JSON, and gives a status, a body and maybe headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, {"data": [{"id": name} for name in models]})

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.asked.append(asked)
            server.headers.append({name.lower(): text for name, text in self.headers.items()})
            self.send(*answer(asked))

        def send(self, status, body, headers=()):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(OSError):  # The client may have given up.
                self.send_response(status)
                usual = {"content-length": len(body), "content-type": "application/json"}
                for name, text in (usual | {"retry-after-ms": 1} | dict(headers)).items():
                    self.send_header(name, str(text))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.headers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
