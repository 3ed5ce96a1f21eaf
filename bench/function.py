"""The whole function: large objects over a link paced like Lambda's, and cold starts. Usage: function.py BINARY FOLDER

The function has one core. Its source and its uploads in parts are served here, since moto is too slow to keep the pace.
"""

import contextlib
import gzip
import http.client
import os
import statistics
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import stack
from runtime import Function, s3_event
from workloads import BY_NAME

BINARY, FOLDER = sys.argv[1], Path(sys.argv[2])
BYTES_PER_SECOND = 78e6
PIECE = 256 << 10


class Link:
    """One direction of the network, shared by all connections."""

    def __init__(self) -> None:
        self.free_at, self.lock = 0.0, threading.Lock()

    def carry(self, size: int) -> None:
        with self.lock:
            # Up to 10 ms of slack makes up for oversleeping.
            self.free_at = done = max(self.free_at, time.perf_counter() - 0.01) + size / BYTES_PER_SECOND
        time.sleep(max(0, done - time.perf_counter()))


class PacedS3(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, moto: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.moto, self.down, self.up = moto.removeprefix("http://"), Link(), Link()
        self.pieces: list[bytes] = []


class Handler(BaseHTTPRequestHandler):
    server: PacedS3
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status: int, headers: dict[str, str], length: int) -> None:
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            if name != "Connection":
                self.send_header(name, value)
        self.end_headers()

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.up.carry(len(body))
        version = {"ETag": '"0"', "Last-Modified": "Tue, 05 Mar 2024 00:00:00 GMT"}
        if self.path.startswith("/lake/in/"):
            self.answer(200, version, sum(map(len, self.server.pieces)))
            for piece in [memoryview(piece) for piece in self.server.pieces if self.command == "GET"]:
                for start in range(0, len(piece), PIECE):
                    self.server.down.carry(len(piece[start : start + PIECE]))
                    self.wfile.write(piece[start : start + PIECE])
            return
        if "upload" in self.path:
            root = "InitiateMultipartUploadResult" if "uploads" in self.path else "CompleteMultipartUploadResult"
            status, headers, reply = 200, version, f"<{root}><UploadId>1</UploadId><ETag>0</ETag></{root}>".encode()
        else:
            with contextlib.closing(http.client.HTTPConnection(self.server.moto)) as moto:
                moto.request(self.command, self.path, body, dict(self.headers))
                response = moto.getresponse()
                status, headers, reply = response.status, dict(response.getheaders()), response.read()
        self.answer(status, headers, len(reply))
        self.wfile.write(reply)

    do_GET = do_HEAD = do_PUT = do_POST = serve


def create(name: str, environment: dict[str, str]) -> None:
    subprocess.run([BINARY, "create", f"--ddl={FOLDER}/{name}.sql"], env=environment, check=True, capture_output=True)


def invoke(command: list[str], environment: dict[str, str], key: str, megabytes: int) -> tuple[float, Function]:
    started = time.perf_counter()
    function = Function(["taskset", "-c", "0", *command], environment | {"HIVEDROP_DATABASES": "bench"}, megabytes)
    answer = function.invoke(s3_event("lake", key))
    if "errorType" in answer:
        sys.exit(str(answer))
    return time.perf_counter() - started, function


def large_objects(moto: str) -> None:
    s3, glue = PacedS3(moto), stack.client("glue", moto)
    threading.Thread(target=s3.serve_forever, daemon=True).start()
    environment = stack.environment(f"http://127.0.0.1:{s3.server_port}")
    print("| input | function MB | object MB | seconds | / download time | peak MB |")
    runs = [
        ("lineitem", "plain", 1769),
        ("mixed", "plain", 1769),
        ("lineitem", "gzip", 1769),
        ("japanese", "cp932", 1769),
    ]
    for number, (name, form, megabytes) in enumerate([*runs, ("lineitem", "plain", 128), ("mixed", "plain", 128)]):
        header, rows = BY_NAME[name].file(FOLDER).read_bytes().split(b"\n", 1)
        pieces = [header + b"\n", rows]
        if form == "gzip":
            pieces = [gzip.compress(piece, 1) for piece in pieces]
        elif form == "cp932":
            pieces = [piece.decode().encode(form) for piece in pieces]
            table = glue.get_table(DatabaseName="bench", Name=name)["Table"]
            table["Parameters"]["hivedrop.encoding"] = form
            glue.update_table(
                DatabaseName="bench", TableInput={k: table[k] for k in ("Name", "Parameters", "StorageDescriptor")}
            )
        s3.pieces = pieces[:1] + pieces[1:] * 4
        size = sum(map(len, s3.pieces))
        key = f"in/{name}/{number}.{'gz' if form == 'gzip' else 'csv'}"
        seconds, function = invoke([BINARY], environment, key, megabytes)
        peak = function.peak_megabytes()
        function.kill()
        ratio = seconds / (size / BYTES_PER_SECOND)
        print(
            f"| {name}, {form} | {megabytes} | {size / 1e6:.0f} | {seconds:.1f} | {ratio:.2f} | {peak:.0f} |",
            flush=True,
        )


def cold_starts(moto: str) -> None:
    with BY_NAME["mixed"].file(FOLDER).open() as file:
        header, *rows = (file.readline() for _ in range(9))
    body = header + "".join(row.rsplit("\t", 1)[0] + "\t2024-01-01\n" for row in rows)
    handlers = {
        "hivedrop": [BINARY],
        "awswrangler": [sys.executable, str(Path(__file__).with_name("wrangler_handler.py"))],
    }
    for name, command in handlers.items():
        times = []
        for number in range(9):
            key = f"in/mixed/{name}-{number}.tsv"
            stack.client("s3", moto).put_object(Bucket="lake", Key=key, Body=body)
            seconds, function = invoke(command, stack.environment(moto), key, 1769)
            function.kill()
            times.append(seconds)
        print(f"cold start, {len(body)} bytes, {name}: {statistics.median(times) * 1000:.0f} ms", flush=True)


def main() -> None:
    os.sched_setaffinity(0, os.sched_getaffinity(0) - {0})
    with stack.moto() as moto:
        stack.client("s3", moto).create_bucket(Bucket="lake")
        for name in ("lineitem", "mixed", "japanese"):
            create(name, stack.environment(moto))
        cold_starts(moto)
        large_objects(moto)


if __name__ == "__main__":
    main()
