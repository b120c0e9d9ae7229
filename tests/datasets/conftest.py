import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest


@pytest.fixture
def server(monkeypatch):
    """A loopback server that answers with `server.files[name]`, and lists what was asked.

    Its first answers are spoiled by `server.faults`, of which each is a status or "cut short".
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.asked.append(self.path)
            name = Path(self.path).name
            body = http.files.get(name, b"")
            fault = http.faults.pop(0) if http.faults else None
            status = 200 if name in http.files else 404
            self.send_response(fault if isinstance(fault, int) else status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut short" else body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files = {}
        http.faults = []
        http.asked = []
        http.url = f"http://127.0.0.1:{http.server_port}/"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()
