import gzip
import shutil
import ssl
import subprocess
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path

import pytest
from collecting.sites import MANIFEST, Answer, contents, drawn, in_turn, photo, redirect, serving

import tellapart
from tellapart import DownloadError


def reasons(result):
    return {entry.path.rpartition("/")[2]: entry.reason for entry in result.skipped}


def test_robots_txt_is_read_once_and_holds_after_a_redirect(site, collect, to):
    rules = "\ufeffUser-agent: tellapart\nDisallow: /img/*\nAllow: /img/0.jpg$\n\nUser-agent: *\nAllow: /"
    site.routes |= {"/robots.txt": redirect("/rules"), "/rules": rules, "/2.jpg": redirect("/img/1.jpg")}
    result = collect([*site.add_photos([0, 1]), f"{site.url}/2.jpg"])
    assert contents(to) == drawn([0])
    assert reasons(result) == dict.fromkeys(["1.jpg", "2.jpg"], "the site's robots.txt disallows it")
    assert (site.asked()["/robots.txt"], site.asked()["/img/1.jpg"]) == (1, 0)


@pytest.mark.parametrize(("status", "saved"), [(404, 1), (403, 1), (429, 0), (503, 0)])
def test_a_missing_robots_txt_allows_all_and_a_failing_one_nothing(site, collect, status, saved):
    site.routes["/robots.txt"] = Answer(status=status)
    assert len(collect(site.add_photos([0])).saved) == len(site.asked("/img")) == saved


@pytest.mark.parametrize(
    ("agent", "is_ours"),
    [("tell", False), ("t", False), ("tellapart-bot", False), ("TellApart", True), ("tellapart/0.1", True)],
)
def test_a_group_of_robots_txt_is_ours_by_the_whole_name(site, collect, agent, is_ours):
    site.routes["/robots.txt"] = (
        f"User-agent: {agent}\r\nDisallow: /img/0\r\n\r\nUser-agent: *\r\nDisallow: /img/1"
    )
    assert list(reasons(collect(site.add_photos([0, 1])))) == ["0.jpg" if is_ours else "1.jpg"]


@pytest.mark.slow
def test_crawl_delay_holds_even_with_the_rate_limit_lifted(site, collect):
    site.routes["/robots.txt"] = "User-agent: *\nCrawl-delay: 0.2"
    collect(site.add_photos(range(4)))
    assert site.times()[-1] - site.times()[0] >= 0.7


@pytest.mark.slow
def test_by_default_requests_are_spaced_and_say_who_asks(site, to):
    tellapart.collect(site.add_gallery(1, 1), to, pages=1, contact="me@example.org")
    assert min(later - earlier for earlier, later in pairwise(site.times())) > 0.3
    (agent,) = site.sent("User-Agent")
    assert agent.startswith(f"tellapart/{tellapart.__version__} (me@example.org) ")


def test_connections_are_limited(site, collect):
    site.latency = 0.05
    collect(site.add_photos(range(9)), connections=3)
    assert site.most_busy <= 3


@pytest.mark.parametrize(
    ("tag", "saved"),
    [
        ("noai", 0),
        ("NoIndex, nofollow", 0),
        ("tellapart: none", 0),
        ("otherbot: noindex, noai", 1),
        ("max-image-preview: none", 1),
        ("max-snippet: 5, noimageindex", 0),
    ],
)
def test_x_robots_tag(site, collect, tag, saved):
    site.routes["/1.jpg"] = Answer(photo(1), headers={"X-Robots-Tag": tag})
    assert len(collect([f"{site.url}/1.jpg"]).saved) == saved


@pytest.mark.slow
def test_retry_after_is_waited_for(site, collect, to):
    site.routes["/1.jpg"] = in_turn(Answer(status=429, headers={"Retry-After": "0.3"}), photo(1))
    collect([f"{site.url}/1.jpg"])
    first, second = site.times("/1.jpg")
    assert second - first >= 0.3
    assert contents(to) == drawn([1])


def test_a_date_in_retry_after_is_read_against_the_servers_clock(site, collect, to):
    an_hour_on = {"Date": formatdate(1000), "Retry-After": formatdate(4600)}
    site.routes["/1.jpg"] = in_turn(Answer(status=429, headers={"Retry-After": "soon"}), photo(1))
    site.routes["/2.jpg"] = Answer(status=429, headers=an_hour_on)
    with pytest.raises(DownloadError, match="60 minutes"):
        collect([f"{site.url}/1.jpg", f"{site.url}/2.jpg"], connections=1)
    assert contents(to) == drawn([1])


@pytest.mark.parametrize(
    ("path", "answer", "cause"),
    [
        ("/g?p=2", Answer(status=403), "403 Forbidden.*does not work around"),
        ("/g?p=2", Answer(status=503, headers={"cf-mitigated": "challenge"}), "only browsers"),
        ("/g?p=2", Answer(status=429, headers={"Retry-After": 7200}), "120 minutes"),
        ("/g?p=2", '<meta name="Robots" content="noimageindex"><img src="/img/3.jpg">', "noimageindex"),
        ("/robots.txt", "User-agent: *\nDisallow: /g?p=2", "robots.txt disallows"),
    ],
)
def test_a_site_that_refuses_ends_the_run(site, collect, path, answer, cause):
    gallery = site.add_gallery(3, 2)
    site.routes[path] = answer
    with pytest.raises(DownloadError, match=cause) as stop:
        collect(gallery, connections=1)
    assert (stop.value.collection.page, len(stop.value.collection.saved)) == (1, 2)
    assert site.asked()["/g?p=2"] <= 1
    assert not site.asked()["/g?p=3"]


@pytest.mark.parametrize("refusal", [Answer(status=403), Answer(status=429), Answer("<html>Quota used up")])
@pytest.mark.slow
def test_a_used_up_quota_ends_the_run_and_a_later_one_continues(site, collect, to, refusal):
    gallery = site.add_gallery(6, 5)
    site.meddle = lambda request, answer: (
        refusal if request.path.startswith("/img") and len(site.asked("/img")) > 6 else answer
    )
    with pytest.raises(DownloadError) as stop:
        collect(gallery, connections=1)
    assert stop.value.collection.page == 2
    assert len(site.asked("/img")) <= 16
    site.meddle = lambda request, answer: answer
    collect(gallery)
    assert contents(to) == drawn(range(30))


def test_scattered_forbidden_photos_stop_neither_a_run_nor_its_rerun(site, collect):
    urls = site.add_photos(range(26))
    site.routes |= {f"/img/{seed}.jpg": Answer(status=403) for seed in range(0, 24, 2)}
    collect(urls[:24], connections=1)
    assert len(collect(urls, connections=1).saved) == 2


def test_bad_photos_are_listed_and_the_run_succeeds(site, collect, to):
    packed = {"Content-Encoding": "gzip"}
    bad = {
        "HTML page": Answer("<!DOCTYPE html><p>Oops", headers={"Content-Type": "image/jpeg"}),
        "404": Answer(status=404),
        "500": Answer(status=500),
        "damaged": photo(1)[:900],
        "100,000,000 bytes": Answer(headers={"Content-Length": 100_000_001}),
        "5 redirects": redirect("/5.jpg"),
        "only http": redirect("file:///photo.jpg"),
        "--min-size": photo(2, (1, 1)),
    }
    good = [
        Answer(gzip.compress(photo(3)), headers=packed),
        in_turn(Answer(photo(4), fault="cut quietly"), photo(4)),
    ]
    routes = {f"/{number}.jpg": answer for number, answer in enumerate([*bad.values(), *good])}
    site.routes |= routes
    result = collect([site.url + path for path in routes])
    assert contents(to) == drawn([3, 4])
    for cause, entry in zip(bad, result.skipped, strict=True):
        assert cause in entry.reason


@pytest.mark.slow
def test_a_reply_that_inflates_without_measure_is_given_up(site, collect):
    site.routes["/1.jpg"] = Answer(gzip.compress(bytes(101_000_000), 1), headers={"Content-Encoding": "gzip"})
    assert "larger than" in reasons(collect([f"{site.url}/1.jpg"]))["1.jpg"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_must_be_one_that_this_machine_trusts(spawn, here):
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site"
    naming = "-addext subjectAltName=IP:127.0.0.1 -keyout site.key -out site.pem"
    Path("empty.cnf").touch()  # Some installs of OpenSSL lack their own.
    subprocess.run(f"{making} {naming} -config empty.cnf".split(), check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("site.pem", "site.key")
    with serving(tls) as site:
        words = "collect", *site.add_photos([0]), "--to", "a"
        assert "certificate" in spawn(*words, SSL_CERT_FILE="", SSL_CERT_DIR="").stdout.lower()
        assert not site.log
        spawn(*words, SSL_CERT_FILE="site.pem")
    assert contents(here / "a") == drawn([0])


@pytest.mark.slow
def test_a_reply_that_trickles_is_given_up(site, collect, hasty):
    site.routes["/1.jpg"] = Answer(photo(1), fault="trickle")
    assert reasons(collect([f"{site.url}/1.jpg"])) == {"1.jpg": "it took more than 1 s"}


def test_a_password_and_the_contact_stay_with_their_site(site, collect, to):
    with serving() as other:
        moved = other.add_photos([1])[0].replace("127.0.0.1", "localhost")
        gallery = site.add_gallery(1, 3).replace("//", "//ann:s3cr%40t@") + "&password=hunter2"
        site.routes |= {"/g": site.routes["/g?p=1"], "/img/1.jpg": redirect(moved), "/img/2.jpg": "no"}
        notes = []
        result = collect(gallery, pages=1, contact="me@example.org", on_progress=notes.append)
    assert contents(to) == drawn([0, 1])
    assert site.sent("Authorization") == {"Basic YW5uOnMzY3JAdA=="}
    assert other.sent("Authorization") == {None}
    assert "me@" not in str(other.sent("User-Agent"))
    written = f"{result} {notes} {(to / MANIFEST).read_bytes()}"
    assert "s3cr" not in written
    assert "hunter2" not in written
