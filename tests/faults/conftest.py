import random
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from drawn import draw_classes

# They need limits on a file's size.
collect_ignore = ["test_full_disks.py", "test_streams.py"] if sys.platform == "win32" else []


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def scene(tmp_path_factory, tiny):
    from faults.trials import Scene

    folder = tmp_path_factory.mktemp("faults")
    draw_classes(folder / "photos/train", range(4), ["gravel", "silt"])
    draw_classes(folder / "photos/test", [100], ["gravel", "silt"])
    shutil.make_archive(folder / "soil", "gztar", folder / "photos")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OPENBLAS_NUM_THREADS", "1")  # for the process that the runs are forked from
            url = f"http://127.0.0.1:{server.server_port}/soil.tar.gz"
            scene = Scene(folder, url, tiny)
        yield scene
        server.shutdown()


@pytest.fixture
def root(scene, tmp_path):
    """The folders `out`, which holds two earlier models with a report and a CSV file, `cache` and `temp`."""
    return shutil.copytree(scene.start, tmp_path / "root")


@pytest.fixture
def rng(request):
    """Seeded by the test's name, which holds its seed. FAULT_SEEDS=50 tries that many of each."""
    return random.Random(request.node.name)
