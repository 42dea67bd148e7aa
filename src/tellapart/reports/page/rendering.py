"""Puts the page together."""

from tellapart.records.results import Audit
from tellapart.reports.page.markup import prose, tag
from tellapart.reports.page.pictures import Pictures
from tellapart.reports.summary import summary


def render_page(result: Audit, pictures: Pictures) -> str:
    head = tag("head", tag("meta", charset="utf-8"), tag("meta", name="generator", content="tellapart"))
    body = tag("body", (tag("p", prose(sentence)) for sentence in summary(result)))
    return "<!doctype html>\n" + tag("html", head, body, lang="en")
