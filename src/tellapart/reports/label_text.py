"""The score of a model that gives each photo one label, in words: its tables, its summary and its advice."""

import math
from collections import Counter
from collections.abc import Iterator

from tellapart.records.card import Card
from tellapart.records.results import Evaluation, FindingKind, Training
from tellapart.records.score import ClassScore, Score
from tellapart.reports.catching import catch_advice, catch_sentences
from tellapart.reports.findings import KINDS, by_kind
from tellapart.reports.models import knows_few_photos, never_sure_of, promise, why_never_sure
from tellapart.reports.text import text_table
from tellapart.reports.views import advice_on_doubts, caveats, few_trials, many_are_unfamiliar, scored_on
from tellapart.tasks.intervals import FOLD_VARIANCE, wilson
from tellapart.wording import amount, listed, percent, percent_range, quoted, series

LARGEST_MATRIX, MOST_CONFUSIONS = 20, 15
MOST_CLASSES, WEAKEST = 100, 20

WIDE_INTERVAL = 0.15
# A class is rare if another is this many times as large.
RARE = 3
# A range that is this much wider than its specimens' number explains is put down to their sizes.
UNEVEN_WIDTH = 1.3
NO_ROOM_ABOVE = 0.995
# With fewer, a flat learning curve is noise.
FEW_PHOTOS, FEW_IN_A_CLASS = 100, 20
# Below this accuracy, most suspect labels are the model's own mistakes.
FIT_TO_DOUBT = 0.7
# Findings under which a score may measure something other than the classes.
UNDERMINING: tuple[FindingKind, ...] = ("group-pattern", "shortcut")
# F1 from which a class is good.
GOOD = 0.8


# Tables


def score_headline(score: Score, synthetic: bool) -> str:
    source = scored_on(score, synthetic)
    if score.estimated:
        source = f"estimated for the whole folder; {percent(score.counted.accuracy, 1)} {source}"
    return (
        f"Accuracy {percent(score.accuracy, 1)} (95% interval {percent_range(score.interval, 1)}), {source}."
    )


def score_lines(score: Score, synthetic: bool) -> Iterator[str]:
    yield score_headline(score, synthetic)
    yield ""
    is_long = len(score.per_class) > MOST_CLASSES
    if is_long:
        yield f"The {WEAKEST} weakest of {len(score.per_class):,} classes; --json lists them all:"
    rows = [
        (
            f"{row.name} (unverified)" if row.name in score.unverified else row.name,
            f"{row.n:,}",
            *("-" if share is None else percent(share, 1) for share in (row.precision, row.recall)),
            "-" if row.f1 is None else f"{row.f1:.2f}",
        )
        for row in (score.weakest_first[:WEAKEST] if is_long else score.per_class)
    ]
    yield from text_table([("Class", "Photos", "Precision", "Recall", "F1"), *rows])
    yield ""
    yield from _matrix(score) if len(score.per_class) <= LARGEST_MATRIX else _confusions(score)
    yield ""


def _matrix(score: Score) -> Iterator[str]:
    names = [row.name for row in score.per_class]
    counts = {(cell.true, cell.predicted): cell.count for cell in score.confusion}
    numbered = sum(len(name) + 2 for name in names) > 56
    heads = [str(number) for number in range(1, len(names) + 1)] if numbered else names
    rows = [
        (f"({head}) {true}" if numbered else true, *(counts.get((true, said), ".") for said in names))
        for head, true in zip(heads, names, strict=True)
    ]
    yield "Confusion matrix (a row is the true class, a column is the answer):"
    yield from text_table([("", *heads), *rows])


def _confusions(score: Score) -> Iterator[str]:
    mistakes = score.mix_ups
    yield "The confusion matrix is too wide to print. " + (
        "Its commonest mistakes:" if mistakes else "It has no mistakes."
    )
    if mistakes:
        yield from text_table(
            [(f"{c.true} taken for {c.predicted}", c.count) for c in mistakes[:MOST_CONFUSIONS]]
        )


def class_lines(card: Card) -> list[str]:
    if card.kind == "imported":
        return text_table([("Class", "Number in Keras"), *((name, n) for n, name in enumerate(card.classes))])
    return text_table([("Class", "Training photos"), *zip(card.classes, card.photos, strict=True)])


# The summary


def sentences(result: Evaluation) -> Iterator[str]:
    score, rare = result.score.counted, _rare_class(result)
    if rare:
        yield _how_rare_fares(rare, result.score)
    yield from (
        _for_whole_folder(result.score) if result.score.estimated else (_how_good(score), _how_certain(score))
    )
    yield from caveats(result)
    if catch := result.card.trust.catch:
        yield from catch_sentences(catch, score)
    if score.accuracy - score.balanced_accuracy >= 0.05:
        yield f"Small classes do worse: with all weighted equally, it is {percent(score.balanced_accuracy)}."
    if missed := [each.name for each in score.per_class if each.recall == 0 and each != rare]:
        yield f"It never recognised {listed(missed, 4, 'or')}."
    yield from _what_it_confuses(score)
    yield _how_sure(result)
    if result.card.trust.can_be_sure and (doubted := never_sure_of(result.card)):
        yield (
            f"It is never sure of {listed(doubted, 4, 'or')}: "
            f"the photos could not show that {promise(result.card)} of such answers would be right."
        )
    if isinstance(result, Training) and result.card.trust.sure_from:
        yield "It knows only these classes: a similar kind of thing can get a sure, wrong answer."
    if knows_few_photos(result.card):
        yield "With so few training photos, it may not notice a photo that is none of its classes."


def _rare_class(result: Evaluation) -> ClassScore | None:
    """Where some class is so outnumbered, in the score or in training, that accuracy hides it.

    It is the one that is missed most, among all but the largest.
    """
    learned = dict(zip(result.card.classes, result.card.photos, strict=True))
    scored = [each for each in result.score.per_class if each.n]
    for sizes in {each: each.n for each in scored}, {each: learned.get(each.name, 0) for each in scored}:
        if 0 < RARE * min(sizes.values()) <= (largest := max(sizes.values())):
            smaller = (each for each in scored if sizes[each] < largest)
            return min(smaller, key=lambda each: (each.recall, sizes[each]))
    return None


def _how_rare_fares(rare: ClassScore, score: Score) -> str:
    assert rare.recall is not None
    assert rare.recall_interval
    missed = f"{count:,}" if (count := round(rare.n * (1 - rare.recall))) else "none"
    is_rarest = all(each.n >= rare.n for each in score.per_class if each.n)
    which = "the rarest class" if is_rarest else "the weakest of the smaller classes"
    return (
        f"It missed {missed} of {rare.n:,} {quoted(rare.name)}, {which}: "
        f"it found {percent(rare.recall)}, and on more photos expect {percent_range(rare.recall_interval)}."
    )


def _for_whole_folder(score: Score) -> Iterator[str]:
    assert score.estimated
    counted, unlabelled = score.counted, amount(score.estimated.unlabelled, "unlabelled photo")
    yield (
        f"The model is right on an estimated {percent(score.accuracy)} of the whole folder; "
        f"expect {percent_range(score.interval)}."
    )
    yield (
        f"The labelled photos are the hard ones: in cross-validation it was right on "
        f"{round(counted.accuracy * score.n):,} of those {score.n:,} ({percent(counted.accuracy)}), and the "
        f"figures below are theirs. The estimate adds how sure it is of the {unlabelled}."
    )


def _how_good(score: Score) -> str:
    right = f"{round(score.accuracy * score.n):,} of"
    accuracy = percent(score.accuracy)
    if score.on == "cross-validation":
        outcome = (
            f"In cross-validation the model was right on {right} {amount(score.n, 'photo')} ({accuracy})"
        )
    else:
        outcome = f"The model was right on {right} {amount(score.n, f'{score.on} photo')} ({accuracy})"
    if score.baseline.accuracy == 1:
        return f"{outcome}, all of them {quoted(score.baseline.label)}."
    return (
        f"{outcome}; always guessing {quoted(score.baseline.label)} gets {percent(score.baseline.accuracy)}."
    )


def _how_certain(score: Score) -> str:
    expectation = f"On more photos taken the same way, expect {percent_range(score.interval)}"
    if score.interval[1] - score.interval[0] < WIDE_INTERVAL:
        return f"{expectation}."
    return f"{expectation}: a wide range, as {_why_wide(score)}."


def _why_wide(score: Score) -> str:
    units = score.units or score.groups
    low, high = wilson(score.accuracy, units / (FOLD_VARIANCE if score.on == "cross-validation" else 1))
    if units < score.n and score.interval[1] - score.interval[0] > UNEVEN_WIDTH * (high - low):
        return "a few large groups of photos decide most of the score"
    return few_trials(score) or f"it rests on only {amount(score.n, 'photo')}"


def _what_it_confuses(score: Score) -> Iterator[str]:
    mistakes = score.mix_ups
    if not mistakes:
        return
    pairs: Counter[frozenset[str]] = Counter()
    for cell in mistakes:
        pairs[frozenset((cell.true, cell.predicted))] += cell.count
    [(pair, count)], total = pairs.most_common(1), pairs.total()
    worst = max(
        (cell for cell in mistakes if {cell.true, cell.predicted} == pair), key=lambda cell: cell.count
    )
    true, predicted = quoted(worst.true), quoted(worst.predicted)
    photos = {each.name: each.n for each in score.per_class}
    if total == 1:
        yield f"Its one mistake was to take {true} for {predicted}."
    elif count == 1:
        yield f"Its {total:,} mistakes are scattered: no two classes were confused twice."
    elif len(score.per_class) == 2:
        missed = (f"{cell.count:,} of {photos[cell.true]:,} {quoted(cell.true)}" for cell in mistakes)
        yield f"It missed {series(list(missed))}."
    elif worst.count == count:
        share = f"{worst.count:,} of {photos[worst.true]:,}"
        yield f"It took {share} {true} for {predicted}, which is {_part(count, total)} mistakes."
    else:
        yield f"It confuses {true} and {predicted} most: they account for {_part(count, total)} mistakes."


def _part(count: int, total: int) -> str:
    if count < total:
        return f"{count:,} of its {total:,}"
    return "both its" if total == 2 else f"all {total:,} of its"


def _how_sure(result: Evaluation) -> str:
    verdicts = result.score.verdicts
    if result.card.trust.sure_from is None:
        return f"It never calls an answer sure: {why_never_sure(result.card)}."
    if not verdicts.sure:
        return "It was sure of none of these answers."
    outcome = (
        f"It was sure of {percent(verdicts.sure / result.score.n)} of its answers, "
        f"and {percent(verdicts.sure_and_right / verdicts.sure)} of those were right"
    )
    shortfall = f", short of the {promise(result.card)} it aims for" if sure_falls_short(result) else ""
    return f"{outcome}{shortfall}."


# Advice, and the rules of thumb behind it


def advice(result: Evaluation) -> Iterator[str]:
    """The most pressing first: reasons to doubt the score, then ways to raise it."""
    return (_advice_for_imported if result.card.kind == "imported" else _advice_for_trained)(result)


def _advice_for_trained(result: Evaluation) -> Iterator[str]:
    score, found = result.score, by_kind(result.findings)
    yield from advice_on_doubts(result)
    if catch := result.card.trust.catch:
        yield from catch_advice(catch, score)
    if "tiny-class" in found and score.balanced_accuracy < 0.9:
        yield KINDS["tiny-class"].step
    if _is_guessing(score):
        yield "check the labels, and that you can tell the classes apart; it hardly beats guessing."
    if sure_falls_short(result):
        yield "add training photos from more days, places and specimens, as varied as the scored ones."
    mistakes = round(score.n * (1 - score.counted.accuracy))
    # A few doubtful labels are not what holds back a model that makes many mistakes.
    doubted = ("conflict", "suspect-label") if score.accuracy >= FIT_TO_DOUBT else ("conflict",)
    doubtful = [kind for kind in found if kind in doubted]
    yield from (KINDS[kind].step for kind in doubtful if len(found[kind]) >= mistakes / 4)
    yield from _advice_on_photos(result)


def _advice_on_photos(result: Evaluation) -> Iterator[str]:
    score = result.score
    weak, scored = _weakest(score), sum(each.f1 is not None for each in score.per_class)
    helps = more_photos_help(result) if isinstance(result, Training) else None
    if helps and isinstance(result, Training) and result.unreached:
        yield "train with a longer --time; accuracy was still rising, and it did not reach all the photos."
    if helps:
        first = f", starting with {listed(weak)}" if weak and scored > len(weak) else ""
        yield f"add more photos{first}; accuracy was still rising with the last ones."
    if any(finding.kind == "tiny-class" for finding in result.findings):
        yield KINDS["tiny-class"].step
    if weak and helps is None:
        yield f"add more varied training photos of {listed(weak)}, where the model is weakest."
    if weak:
        yield f"look at the mistakes on {listed(weak)}; clearer photos may help more than more of the same."
    if result.card.trust.sure_from is None and score.groups <= score.n / 2:
        yield "photograph more specimens, so that the model can show which of its answers are sure."
    if result.card.trust.sure_from is None:
        yield "add more training photos, so that the model can show which of its answers are sure."
    if score.interval[1] - score.interval[0] >= WIDE_INTERVAL:
        yield "score the model on more photos, of new specimens, to narrow the range."


def _advice_for_imported(result: Evaluation) -> Iterator[str]:
    yield from (KINDS[kind].step for kind in UNDERMINING if kind in by_kind(result.findings))
    if _is_guessing(result.score):
        yield "check its class order and how its photos were prepared; it hardly beats guessing."
    if sure_falls_short(result) or many_are_unfamiliar(result.score):
        yield "import it again with --data, on photos like the scored ones that it did not learn from."
    if result.card.trust.sure_from is None:
        yield "calibrate it on more photos, or see whether `tellapart train` does better on yours."
    if weak := _weakest(result.score):
        yield f"see whether `tellapart train` does better on {listed(weak)}, where this model is weakest."


def f1_in_words(f1: float) -> str:
    shown = round(f1, 2)  # the word must agree with the figure printed beside it
    return "very good" if shown > 0.9 else "good" if shown >= GOOD else "OK" if shown >= 0.5 else "not good"


def _weakest(score: Score) -> list[str]:
    ranked = sorted((each.f1, each.name) for each in score.per_class if each.f1 is not None)
    return [name for f1, name in ranked if round(f1, 2) < GOOD][:2]


def more_photos_help(result: Training) -> bool | None:
    """Judged by the learning curve's last step. None if that cannot tell."""
    if len(result.learning_curve) < 2:
        return None
    before, last = result.learning_curve[-2:]
    if_flat = False if last.photos >= FEW_PHOTOS and min(result.card.photos) >= FEW_IN_A_CLASS else None
    if last.accuracy >= NO_ROOM_ABOVE:
        return if_flat
    if _is_guessing(result.score):
        return None
    gain = last.accuracy - before.accuracy
    per_doubling = gain / math.log2(last.photos / before.photos)
    # A gain of a photo or two is luck. Near 100%, a small gain can still remove many of the mistakes.
    if gain * last.photos >= 2 and per_doubling >= min(0.02, 0.2 * (1 - before.accuracy)):
        return True
    return if_flat


def sure_falls_short(result: Evaluation) -> bool:
    """Whether more sure answers were wrong than the promise and chance together allow."""
    verdicts, promise = result.score.verdicts, result.card.recipe.sure
    allowed = verdicts.sure * (1 - promise)
    return verdicts.sure - verdicts.sure_and_right > allowed + 2 * math.sqrt(allowed * promise)


def _is_guessing(score: Score) -> bool:
    chance = score.baseline.balanced_accuracy
    return chance < 1 and score.balanced_accuracy <= chance * 1.15
