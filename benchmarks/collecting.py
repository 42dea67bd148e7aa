"""Times `collect` beside a serial download, from a gallery on loopback that answers after 50 ms.

With --copies, it instead measures how many resized and re-saved copies of a folder's photos are dropped.
"""

import argparse
import io
import json
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from harness import print_header, print_row, run
from PIL import Image

LATENCY, PER_PAGE = 0.05, 50
SERIAL = """
import re, sys, pathlib, httpx
url, pages, folder = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
folder.mkdir()
with httpx.Client(base_url=url, trust_env=False) as client:
    for page in range(1, pages + 1):
        for path in re.findall('src="(.*?)"', client.get(f"/page/{page}").text):
            (folder / path[1:]).write_bytes(client.get(path).content)
"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(self.server.latency)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


class Gallery(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, photos: list[bytes], latency: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.latency = f"http://127.0.0.1:{self.server_port}", latency
        self.files = {f"/{number}.jpg": photo for number, photo in enumerate(photos)}
        tags = [f'<img src="{path}">' for path in self.files]
        self.pages = -(-len(tags) // PER_PAGE)
        for page in range(self.pages):
            self.files[f"/page/{page + 1}"] = "".join(tags[page * PER_PAGE :][:PER_PAGE]).encode()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def collect(self, to: Path) -> tuple[dict, float]:
        options = "--pages", f"1-{self.pages}", "--to", to, "--rate", "0", "--json"
        done = run(sys.executable, "-m", "tellapart", "collect", f"{self.url}/page/{{page}}", *options)
        return json.loads(done.output), done.seconds


def jpeg(image: Image.Image, quality: int) -> bytes:
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=quality)
    return file.getvalue()


def speed(count: int, scratch: Path) -> None:
    noise = (np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8) for seed in range(count))
    photos = [jpeg(Image.fromarray(pixels).resize((640, 480)), 85) for pixels in noise]
    gallery = Gallery(photos, LATENCY)
    serial = run(sys.executable, "-c", SERIAL, gallery.url, str(gallery.pages), scratch / "serial").seconds
    result, seconds = gallery.collect(scratch / "collected")
    assert len(result["saved"]) == len(list((scratch / "serial").iterdir())) == count
    print_header("Photos", "Serial download", "`collect --rate 0`", "Times as fast")
    print_row(f"{count:,}", f"{serial:.1f} s", f"{seconds:.1f} s", f"{serial / seconds:.1f}")


def copies(folder: Path, count: int, scratch: Path) -> None:
    files = sorted(folder.rglob("*.jpg"))
    originals = [file.read_bytes() for file in files[:: max(1, len(files) // count)][:count]]
    halved = [jpeg(Image.open(io.BytesIO(original)).reduce(2), 75) for original in originals]
    print_header("Offered", "Photos", "Dropped as duplicates")
    for name, photos, split in ("originals", originals, "train"), ("half size, quality 75", halved, "test"):
        result, _ = Gallery(photos, 0).collect(scratch / split / "class")
        print_row(name, len(photos), len(result["duplicates"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--copies", type=Path, metavar="FOLDER", help="a folder of distinct JPEG photos")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.copies:
            copies(given.copies, given.photos, Path(scratch))
        else:
            speed(given.photos, Path(scratch))


if __name__ == "__main__":
    main()
