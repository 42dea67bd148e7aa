"""The server under 16 clients beside `predict`; then its memory under good and bad requests.

Neither rate includes the start: each runs from the first answer to the last. Linux only.
"""

import asyncio
import io
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import parser, print_header, print_row, run, unpacked_sets
from PIL import Image

TELLAPART = [sys.executable, "-m", "tellapart"]
CLIENTS, STAGES = 16, 5


@contextmanager
def serving(model):
    command = [*TELLAPART, "serve", model, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield server.pid, json.loads(server.stdout.readline())["port"]
        finally:
            server.terminate()


def request(body, *, path="/predict", kind="image/jpeg"):
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body


async def send_all(port, requests):
    """Each request's status, body and time of arrival. Bare sockets leave the cores to the server."""
    pending, replies = enumerate(requests), [None] * len(requests)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for index, message in pending:
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            replies[index] = int(head.split()[1]), body, time.perf_counter()
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return replies


def rate(times):
    return (len(times) - 1) / (max(times) - min(times))


def predicted(model, photos):
    with subprocess.Popen([*TELLAPART, "predict", model, *photos, "--json"], stdout=subprocess.PIPE) as child:
        lines, times = zip(*((line, time.perf_counter()) for line in child.stdout), strict=True)
    return [json.loads(line) | {"path": None} for line in lines], rate(times)


def compare(name, model, photos, rounds):
    requests, alone, served, equal = [request(photo.read_bytes()) for photo in photos], [], [], 0
    with serving(model) as (_, port):
        for _ in range(rounds):
            expected, speed = predicted(model, photos)
            _, bodies, times = zip(*asyncio.run(send_all(port, requests)), strict=True)
            equal += sum(json.loads(body) == answer for body, answer in zip(bodies, expected, strict=True))
            alone.append(speed)
            served.append(rate(times))
    rates = median(alone), median(served)
    share = f"{rates[1] / rates[0]:.0%}"
    print_row(name, *(f"{each:.1f}" for each in rates), share, f"{equal:,} of {rounds * len(photos):,}")


def bad_requests(photo):
    huge = io.BytesIO()
    Image.new("1", (15_000, 15_000)).save(huge, "PNG")
    return [
        *map(
            request, [b"", b"<html>", photo[: len(photo) // 3], random.randbytes(2_000_000), huge.getvalue()]
        ),
        request(bytes(51_000_000)),
        request(b"--b\r\n\r\n" + photo, kind="multipart/form-data; boundary=b"),
        request(photo, kind="multipart/form-data"),
        request(photo, path="/predict?top=none"),
        request(photo, path="/nowhere"),
    ]


def resident_megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def endure(model, photos, count):
    random.seed(0)
    good, bad = [request(photo.read_bytes()) for photo in photos], bad_requests(photos[0].read_bytes())
    print_header("Requests", "200", "4xx", "5xx", "Resident MB")
    statuses = Counter()
    with serving(model) as (pid, port):
        for _ in range(STAGES):
            requests = [random.choice(bad if n % 10 == 9 else good) for n in range(count // STAGES)]
            statuses.update(status // 100 for status, *_ in asyncio.run(send_all(port, requests)))
            counts = statuses.total(), statuses[2], statuses[4], statuses[5]
            print_row(*(f"{each:,}" for each in counts), f"{resident_megabytes(pid):.0f}")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--photos", type=int, default=500, help="the most test photos of each set")
    arguments.add_argument("--rounds", type=int, default=3)
    arguments.add_argument("--requests", type=int, default=10_000, help="sent with the last set's photos")
    given = arguments.parse_args()
    print_header("Set", "`predict`, photos/s", "`serve`, photos/s", "Share", "Equal answers")
    with unpacked_sets(given.data, given.sets) as folders:
        for folder in folders:
            model, photos = folder.with_suffix(".onnx"), sorted(folder.glob("test/*/*"))
            run(*TELLAPART, "train", folder, "-o", model, "--limit", "60", "--test-limit", "30")
            photos = photos[:: -(-len(photos) // given.photos)]
            compare(folder.name, model, photos, given.rounds)
        endure(model, photos, given.requests)


if __name__ == "__main__":
    main()
