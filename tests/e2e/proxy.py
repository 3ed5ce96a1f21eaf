"""Stands between the binary and moto, to count calls and to misbehave as AWS can."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import permissions

FUNCTION_KEY = "function"


class Landed(NamedTuple):
    status: int
    body: str


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, moto):
        super().__init__(("127.0.0.1", 0), Handler)
        self.moto = moto.removeprefix("http://")
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        # The permissions that the calls of functions, which sign with their own key, would need.
        self.needs = set()
        # Given the call and its headers. May return (status, body) to answer with, a Landed to answer with after moto
        # has had the call, "cut" to break off the answer, or "damage" to flip a bit near its end.
        self.interfere = lambda call, headers: None
        # moto checks a condition and writes in two steps, where S3 takes one.
        self.one_at_a_time = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def fail_first(self, count, is_wanted, answer):
        left = [answer] * count
        self.interfere = lambda call, headers: left.pop() if left and is_wanted(call) else None
        return left


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = self.headers.get("X-Amz-Target") or f"{self.command} {self.path}"
        self.server.calls.append(call)
        if f"Credential={FUNCTION_KEY}/" in self.headers.get("Authorization", ""):
            self.server.needs |= permissions.needed(call, body)
        trouble = self.server.interfere(call, self.headers)
        if isinstance(trouble, Landed) or not isinstance(trouble, tuple):
            with self.server.one_at_a_time, contextlib.closing(http.client.HTTPConnection(self.server.moto)) as moto:
                moto.request(self.command, self.path, body, dict(self.headers))
                response = moto.getresponse()
                status, headers, answer = response.status, response.getheaders(), response.read()
        if isinstance(trouble, tuple):
            status, answer = trouble[0], trouble[1].encode()
            headers = [("Content-Length", len(answer))]
        if trouble == "damage":
            answer = answer[:-4] + bytes([answer[-4] ^ 1]) + answer[-3:]
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        self.close_connection = trouble == "cut"
        if self.command != "HEAD":
            self.wfile.write(answer[: len(answer) // 2] if trouble == "cut" else answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()
