"""Lambda's runtime API, for running a function as a process that a test can time, measure or kill."""

import contextlib
import json
import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus


def s3_event(bucket: str, key: str, name: str = "ObjectCreated:Put") -> dict[str, Any]:
    entity = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, safe="/")}}
    return {"Records": [{"eventVersion": "2.1", "eventSource": "aws:s3", "eventName": name, "s3": entity}]}


class RuntimeApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.events: queue.Queue[tuple[Any, float]] = queue.Queue()
        self.answers: queue.Queue[Any] = queue.Queue()


class Handler(BaseHTTPRequestHandler):
    server: RuntimeApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        event, seconds = self.server.events.get()
        body = json.dumps(event).encode()
        self.send_response(200)
        self.send_header("Lambda-Runtime-Aws-Request-Id", "request")
        self.send_header("Lambda-Runtime-Deadline-Ms", str(int((time.time() + seconds) * 1000)))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        self.server.answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def handle(self) -> None:
        # The function may have been killed.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Function:
    def __init__(self, command: Sequence[str], environment: dict[str, str], megabytes: int = 512) -> None:
        self.api = RuntimeApi()
        threading.Thread(target=self.api.serve_forever, args=(0.02,), daemon=True).start()
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        settings = {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self.api.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": "hivedrop",
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(megabytes),
        }
        self.process = subprocess.Popen(command, env=environment | settings, stdout=self.output, stderr=self.output)

    def send(self, event: Any, seconds: float = 900) -> None:
        self.api.events.put((event, seconds))

    def invoke(self, event: Any, seconds: float = 900) -> Any:
        """The response, or the error with its `errorType` and `errorMessage`."""
        self.send(event, seconds)
        return self.api.answers.get(timeout=300)

    def log(self) -> str:
        self.output.seek(0)
        return self.output.read().decode()

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def processor_seconds(self) -> float:
        # What clock_getcpuclockid returns on Linux, which Python does not wrap.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.api.shutdown()
        self.api.server_close()
