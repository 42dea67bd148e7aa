import re
from dataclasses import replace

import pytest
from reports.results import (
    FINDING_KINDS,
    CurvePoint,
    Skipped,
    Trust,
    VerdictCounts,
    audit,
    curve,
    finding,
    narrowed,
    page_of,
    summary,
    training,
)

from tellapart import Evaluation

WEAK_SILT = {("clay", "clay"): 200, ("silt", "silt"): 30, ("silt", "clay"): 20, ("sand", "sand"): 50}
COIN = {("a", "a"): 26, ("a", "b"): 24, ("b", "a"): 25, ("b", "b"): 25}
NEVER_SURE = {"trust": Trust(None, 0.95)}


def more_photos_help(result):
    answer = re.search('id="growth".*?(Probably yes|Not more of the same|cannot tell)', page_of(result))[1]
    return {"Probably yes": True, "Not more of the same": False}.get(answer)


def test_says_how_good_how_certain_what_is_confused_and_what_next():
    assert summary(training()) == (
        'The model was right on 292 of 300 test photos (97%); always guessing "clay" gets 40%.',
        "On more photos taken the same way, expect 94% to 99.3%.",
        'It confuses "clay" and "silt" most: they account for all 8 of its mistakes.',
        "It was sure of 97% of its answers, and 100% of those were right.",
        "It knows only these classes: a similar kind of thing can get a sure, wrong answer.",
        "Next step: try the model on new photos, taken on another day, before you rely on it.",
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"score": {"on": "cross-validation"}}, "In cross-validation"),
        ({"score": {"unverified": ("silt",)}}, 'unverified for "silt"'),
        ({"score": {"unverified": tuple("abcde")}}, '"a", "b", "c" and 2 more'),
        ({"score": {"interval": (0.6, 1), "groups": 6}}, "only 6 specimens"),
        ({"score": {"interval": (0.7, 1), "units": 9}}, "only 9 bursts of look-alikes"),
        ({"score": {"interval": (0.6, 1), "groups": 200}}, "a few large groups"),
        ({"score": {"interval": (0.8, 1)}}, "rests on only 300 photos"),
        ({"card": {"trust": Trust(0.8, 0.95, (0.8, None, 0.9))}}, 'never sure of "silt"'),
        (
            {"answers": {("ok", "ok"): 99, ("crack", "crack"): 75, ("crack", "ok"): 25}},
            'missed 25 of 100 "crack".',
        ),
        ({"score": {"balanced_accuracy": 0.7}}, "Small classes do worse"),
        (
            {"score": {"verdicts": VerdictCounts(200, 160, 100, 0)}},
            "80% of those were right, short of the 95%",
        ),
        ({"score": {"verdicts": VerdictCounts(0, 0, 300, 0)}}, "sure of none"),
        ({"card": {"synthetic": True}}, "synthetic"),
        ({"card": NEVER_SURE}, "never calls an answer sure"),
        ({"answers": {("a", "a"): 9, ("b", "a"): 1}}, 'one mistake was to take "b" for "a"'),
        ({"answers": {("a", "b"): 1, ("b", "c"): 1, ("c", "c"): 9}}, "2 mistakes are scattered"),
    ],
)
def test_caveats_appear_only_when_they_apply(changes, words):
    assert words in " ".join(summary(training(**changes)))
    assert words not in " ".join(summary(training()))


def test_on_uneven_data_the_rare_class_comes_first():
    first, second, *_ = summary(training({("ok", "ok"): 250, ("crack", "crack"): 9, ("crack", "ok"): 3}))
    assert (
        first
        == 'It missed 3 of 12 "crack", the rarest class: it found 75%, and on more photos expect 72% to 77%.'
    )
    assert second.startswith("The model was right on 259 of 262")


def test_a_small_class_that_is_missed_more_comes_before_the_rarest():
    fray, crack = {("fray", "fray"): 2, ("fray", "ok"): 2}, {("crack", "crack"): 1, ("crack", "ok"): 5}
    first, *_ = summary(training({("ok", "ok"): 30} | fray | crack))
    assert first.startswith('It missed 5 of 6 "crack", the weakest of the smaller classes: it found 17%')


def test_one_sure_mistake_in_a_dozen_is_not_a_broken_promise():
    assert "short of" not in " ".join(summary(training(score={"verdicts": VerdictCounts(12, 11, 288, 0)})))


@pytest.mark.parametrize(
    ("changes", "step"),
    [
        ({"card": {"synthetic": True}, "findings": (finding("shortcut"),)}, "train on real photos"),
        ({"score": {"unverified": ("silt",)}}, 'other specimens of "silt"'),
        ({"findings": (finding("shortcut"),), "learning_curve": curve(0.7, 0.9)}, "the same way"),
        ({"score": {"verdicts": VerdictCounts(100, 100, 80, 120)}}, "40% of them were unfamiliar"),
        ({"answers": COIN}, "hardly beats guessing"),
        ({"findings": (finding("suspect-label", "x"),) * 3}, "check the labels that may be wrong"),
        ({"answers": WEAK_SILT, "learning_curve": curve(0.7, 0.9)}, 'more photos, starting with "silt"'),
        ({"answers": WEAK_SILT, "findings": (finding("suspect-label", "x"),)}, 'mistakes on "silt"'),
        ({"findings": (finding("tiny-class"),)}, "classes that have very few"),
        ({"card": NEVER_SURE}, "which of its answers are sure"),
        ({"score": {"interval": (0.7, 1)}}, "narrow the range"),
    ],
)
def test_the_next_step_is_the_most_pressing(changes, step):
    assert step in summary(training(**changes))[-1]


def test_an_evaluation_has_no_curve_to_advise_from():
    assert 'more varied training photos of "silt"' in summary(narrowed(Evaluation, training(WEAK_SILT)))[-1]


def test_an_audit_puts_the_most_serious_finding_first():
    findings = (finding("dark", "a"), finding("leak", "b", "c"))
    assert summary(audit(findings=findings, skipped=(Skipped("x", "empty"),))) == (
        "The data has 600 usable photos in 3 classes, and 1 file that could not be used.",
        "The audit found photos shared between splits and dark photos.",
        "Next step: keep each photo that is shared between splits in only one of them.",
    )


@pytest.mark.parametrize("kind", FINDING_KINDS)
def test_every_kind_of_finding_has_its_own_advice(kind):
    assert summary(audit(findings=(finding(kind),)))[-1] != summary(audit())[-1]


def test_names_cannot_flood_or_steer_a_terminal():
    name = "\x1b[2J\u202e\udcff" + "x" * 5000
    text = " ".join(summary(training({(name, name): 9, (name, "b"): 3})))
    assert text.isprintable()
    assert len(text) < 1000


@pytest.mark.parametrize(
    ("accuracies", "helps"),
    [
        ((0.9,), None),
        ((0.7, 0.8), True),
        ((0.8, 0.805), False),
        ((0.9, 0.85), False),
        ((0.9, 1), False),
        ((0.97, 0.98), False),
        ((0.8, 0.9, 0.95, 0.97, 0.985), True),
    ],
)
def test_more_photos_help_while_the_curve_rises_by_more_than_luck(accuracies, helps):
    assert more_photos_help(training(learning_curve=curve(*accuracies))) is helps


def test_a_perfect_curve_on_a_handful_of_photos_proves_nothing():
    assert more_photos_help(training(learning_curve=(CurvePoint(4, 1.0), CurvePoint(6, 1.0)))) is None


def test_a_weak_models_doubts_about_labels_do_not_lead_the_advice():
    doubts = tuple(finding("suspect-label", f"{number}.jpg") for number in range(30))
    weak = {("a", "a"): 60, ("a", "b"): 40, ("b", "a"): 30, ("b", "b"): 70}
    assert "labels that may be wrong" in summary(training(WEAK_SILT, findings=doubts))[-1]
    assert "labels that may be wrong" not in summary(training(weak, findings=doubts))[-1]


def test_few_specimens_ask_for_specimens_and_not_for_photos():
    assert "more specimens" in summary(training(card=NEVER_SURE, score={"groups": 20}))[-1]


def test_f1_in_words_agrees_with_the_printed_figure():
    each = training().score.per_class[0]
    classes = [replace(each, name=str(f1), f1=f1) for f1 in (0.49, 0.5, 0.79, 0.797, 0.903, 0.91)]
    page = page_of(training(score={"per_class": classes, "confusion": ()}))
    words = re.findall(r'class="grade[^>]*>([^<]*)', page)[::2]
    assert words == ["not good", "OK", "OK", "good", "good", "very good"]


@pytest.mark.parametrize(
    ("interval", "words"),
    [((0, 1), "0% to 100%"), ((0.00001, 0.99999), "0.1% to 99.9%"), ((0.5, 0.996), "50% to 99.6%")],
)
def test_rounding_never_claims_all_or_none(interval, words):
    assert f"expect {words}" in summary(training(score={"interval": interval}))[1]
