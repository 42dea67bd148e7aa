"""What `serve` answers, and how it queues and stops."""

import base64
import io
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image
from web.serving import TOKEN, Held, begin_upload, serving, until, waiting

import tellapart


@pytest.fixture(scope="module")
def client(model):
    with serving(model, max_megapixels=1) as client:
        yield client


@pytest.fixture(scope="module")
def composing(soil, tmp_path_factory):
    return tellapart.train(soil, tmp_path_factory.mktemp("served"), size=56, compose=True, report=False).model


def blank_png(width, height):
    file = io.BytesIO()
    Image.new("1", (width, height)).save(file, "PNG")
    return file.getvalue()


def test_concurrent_answers_are_those_of_predict(client, model, photos, run):
    lines = run("predict", model, *photos, "--json", "--top", 2).stdout.splitlines()
    with ThreadPoolExecutor(16) as pool:
        served = pool.map(
            lambda path: client.post("/predict?top=2", content=path.read_bytes()).json(), photos
        )
        assert list(served) == [json.loads(line) | {"path": None} for line in lines]


def test_a_form_gets_a_list_in_order_and_its_names_are_only_text(client, photos, photo):
    files = [
        (photos[0].as_posix(), b"text"),
        *((f"../{n} é.png", path.read_bytes()) for n, path in enumerate(photos)),
    ]
    failure, *answers = client.post("/predict", files=[("any", file) for file in files], data={"a": 1}).json()
    assert set(failure) == {"path", "error"}
    assert failure["path"] == photos[0].as_posix()
    assert answers == [
        client.post("/predict", content=data).json() | {"path": name} for name, data in files[1:]
    ]
    unnamed = client.post("/predict", files={"unnamed": (None, photo)}).json()
    assert unnamed == [client.post("/predict", content=photo).json()]


def test_refusals_name_their_cause(client, photos, photo):
    for path, sent, status, cause in [
        ("/predict", {}, 400, "empty"),
        ("/predict", {"content": str(photos[0])}, 422, "not a photo"),
        ("/predict", {"content": photo[:200]}, 422, "cut short"),
        ("/explain", {"content": b"%PDF", "headers": {"Accept": "image/png"}}, 422, "PDF"),
        ("/predict", {"files": {"file": (None, str(photos[0]))}}, 400, "no file"),
        ("/compose?grid=2&tile=50", {"content": photo}, 422, "?span=, ?grid= and ?tile= each set"),
        ("/predict?tpo=1", {"content": photo}, 422, '"tpo" is not an option here'),
        ("/predict?top=0", {"content": photo}, 422, '"top"'),
        ("/compose?spam=2", {"content": photo}, 422, '"spam"'),
        ("/compose?span=nan", {"content": photo}, 422, '"span"'),
        ("/compose?grid=2&tile=32", {"files": {"a": photo, "b": photo}}, 422, "only one"),
        ("/compose?grid=100", {"content": blank_png(1000, 1000)}, 422, "limit is 4,096"),
        ("/compose", {"files": {"file": photo}, "data": {"span": 2}}, 400, "?span="),
        ("/nowhere", {}, 404, "/nowhere"),
        ("/model", {}, 405, "POST"),
    ]:
        response = client.post(path, **sent)
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text


@pytest.mark.parametrize("path", ["/predict", "/compose?grid=2", "/explain"])
def test_the_pixel_limit(client, model, path):
    assert client.post(path, content=blank_png(1000, 1000)).status_code == 200
    assert "limit is 1 megapixel" in client.post(path, content=blank_png(1000, 1001)).json()["error"]
    assert tellapart.load(model).predict(blank_png(1000, 1001)).label


@pytest.mark.parametrize("size", [(1, 900_000), (900_000, 1)])
def test_a_photo_of_absurd_proportions_is_refused(client, size):
    for path in "/predict", "/compose?grid=1", "/explain":
        response = client.post(path, content=blank_png(*size))
        assert (response.status_code, "long and narrow" in response.json()["error"]) == (422, True), (
            response.text
        )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"span": 2}, {"grid": 2}])
def test_compose_matches_the_command(composing, photo, options, tmp_path):
    (expected,) = tellapart.compose(composing, photo, to=tmp_path, **options)
    with serving(composing) as client:
        assert (
            client.post("/compose", params=options, content=photo).json()["shares"] == expected.shares != {}
        )
        drawn = client.post("/compose", params=options, content=photo, headers={"Accept": "image/png"})
    assert Image.open(drawn).tobytes() == Image.open(expected.picture).tobytes()


def test_explain_matches_the_command(client, model, photo, tmp_path):
    (expected,) = tellapart.explain(model, photo, to=tmp_path)
    answer = client.post("/explain", content=photo).json()
    drawn = client.post("/explain", content=photo, headers={"Accept": "image/png"})
    assert (answer["label"], answer["probability"]) == (expected.label, expected.probability)
    assert answer["picture"] == f"data:image/png;base64,{base64.b64encode(drawn.content).decode()}"
    assert Image.open(drawn).tobytes() == Image.open(expected.picture).tobytes()


def test_the_model_is_described_as_by_info(client, model, run):
    assert client.get("/model").json() == json.loads(run("info", model, "--json").stdout)
    assert client.get("/docs").status_code == 404


def test_a_full_queue_refuses_before_the_body_and_recovers(model, photo):
    held = Held(model)
    with serving(held.model, queue=2) as client, ThreadPoolExecutor() as pool:
        stalled = [begin_upload(client.base_url.port, 1000) for _ in range(3)]
        admitted = [pool.submit(client.post, "/predict", content=photo) for _ in range(2)]
        until(lambda: waiting(client) == 2)
        unsent = begin_upload(client.base_url.port, 40_000_000)
        refusal = unsent.getresponse()
        held.released.set()
        assert (refusal.status, refusal.getheader("Retry-After")) == (503, "1")
        assert [reply.result().status_code for reply in admitted] == [200, 200]
        assert client.post("/predict", content=photo).status_code == 200
        for connection in *stalled, unsent:
            connection.close()


def test_work_stops_when_its_client_leaves(model, photo, monkeypatch):
    monkeypatch.setenv("TELLAPART_THREADS", "1")
    held, form = Held(model), httpx.Request("POST", "/", files=[("files", photo)] * 30)
    with serving(held.model) as client:
        leaving = begin_upload(
            client.base_url.port, len(form.read()), **{"Content-Type": form.headers["Content-Type"]}
        )
        leaving.send(form.content)
        until(lambda: held.asked)
        leaving.close()
        assert waiting(client) == 1
        held.released.set()
        until(lambda: waiting(client) == 0)
        assert held.asked < 10


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_finishes_its_requests_and_exits_cleanly(model, photo, stop):
    command = [sys.executable, "-m", "tellapart", "serve", model, "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TELLAPART_TOKEN": TOKEN}, **pipes) as process:
        try:
            address = json.loads(process.stdout.readline())
            begun = begin_upload(address["port"], len(photo), Authorization=f"Bearer {TOKEN}")
            assert httpx.get(f"{address['url']}/health", trust_env=False).status_code == 401
            process.send_signal(stop)
            time.sleep(0.5)
            begun.send(photo)
            assert json.load(begun.getresponse())["label"]
            assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), 0)
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"token": "short"}, "16 or more"), ({"queue": 0}, "--queue"), ({"max_megapixels": 900}, "to 250")],
)
def test_bad_settings_are_refused(model, options, cause):
    with pytest.raises(tellapart.OptionError, match=cause):
        tellapart.serve(model, port=0, on_ready=lambda server: server.stop(), **options)


@pytest.mark.slow
def test_the_server_keeps_to_its_openapi_document(composing, photo, here):
    import schemathesis

    # A byte string is a valid body and seldom a photo, so valid requests may be refused.
    checks = ["--checks=all", "--exclude-checks=positive_data_acceptance"]
    quick = ["--seed=0", "--max-examples=15", "--phases=coverage,fuzzing", "--generation-database=none"]
    with serving(composing, token=TOKEN) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        address, header = str(client.base_url.join("/openapi.json")), f"Authorization: Bearer {TOKEN}"
        command = [
            sys.executable,
            "-Xutf8",
            "-m",
            "schemathesis.cli",
            "run",
            address,
            "-H",
            header,
            *checks,
            *quick,
        ]
        fuzzed = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert fuzzed.returncode == 0, fuzzed.stdout + fuzzed.stderr
        assert "Tested: 5" in fuzzed.stdout

        # Random bytes never reach the answers themselves.
        schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
        for path in "/predict", "/compose", "/explain":
            for sent in {"content": photo}, {"files": {"good": photo, "bad": b"?"}}:
                response = client.post(path, **sent)
                assert response.status_code == 200
                response.request.read()
                schema[path]["POST"].validate_response(response)
