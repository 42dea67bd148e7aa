"""The few plain sentences that open a report, on the page and in the terminal."""

import math
from collections import Counter
from collections.abc import Iterator

from tellapart.records.finding import FindingKind
from tellapart.records.results import Audit, Evaluation, Training
from tellapart.records.score import Score
from tellapart.reports.kinds import KINDS, by_kind
from tellapart.wording import amount, listed, percent, percent_range, quoted, series

NEXT_STEP = "Next step: "
WIDE_INTERVAL = 0.15
NO_ROOM_ABOVE = 0.995
# With fewer, a flat learning curve is noise.
FEW_PHOTOS, FEW_IN_A_CLASS = 100, 20
# With fewer, the training photos hardly show what is usual.
FEW_TO_KNOW_USUAL = 40
# About 2% of a model's own kind of photo are called unfamiliar by design.
MANY_UNFAMILIAR = 0.2
# Findings under which a score may measure something other than the classes.
UNDERMINING: tuple[FindingKind, ...] = ("group-pattern", "shortcut")


def summary(result: Audit) -> tuple[str, ...]:
    """The first sentence is the headline, and the last is the next step."""
    if isinstance(result, Evaluation):
        return (*_about_model(result), NEXT_STEP + next(_steps_for_model(result)))
    steps = (KINDS[kind].step for kind in by_kind(result.findings))
    return (*_about_data(result), NEXT_STEP + next(steps, "train a model on these photos."))


def f1_in_words(f1: float) -> str:
    shown = round(f1, 2)  # the word must agree with the figure printed beside it
    return "very good" if shown > 0.9 else "good" if shown >= 0.8 else "OK" if shown >= 0.5 else "not good"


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


def _is_guessing(score: Score) -> bool:
    chance = score.baseline.balanced_accuracy
    return chance < 1 and score.balanced_accuracy <= chance * 1.15


def sure_falls_short(result: Evaluation) -> bool:
    """Whether more sure answers were wrong than the promise and chance together allow."""
    verdicts, promise = result.score.verdicts, result.card.recipe.sure
    allowed = verdicts.sure * (1 - promise)
    return verdicts.sure - verdicts.sure_and_right > allowed + 2 * math.sqrt(allowed * promise)


def _about_data(audit: Audit) -> Iterator[str]:
    skipped = f", and {amount(len(audit.skipped), 'file')} that could not be used" if audit.skipped else ""
    photos, classes = amount(audit.used, "usable photo"), amount(len(audit.classes), "class")
    yield f"The data has {photos} in {classes}{skipped}."
    titles = [KINDS[kind].title.lower() for kind in by_kind(audit.findings)]
    if len(titles) > 4:
        titles[3:] = [f"{len(titles) - 3} other kinds of problem"]
    yield f"The audit found {series(titles) if titles else 'nothing wrong'}."


def _about_model(result: Evaluation) -> Iterator[str]:
    score = result.score
    yield _how_good(score)
    yield _how_certain(score)
    if result.card.synthetic:
        yield "The model learned from synthetic pictures, so this says nothing about real photos."
    if score.unverified:
        yield (
            f"The result is unverified for {listed(score.unverified, most=4)}: "
            "a class whose photos all show one specimen may fail on the next."
        )
    if score.accuracy - score.balanced_accuracy >= 0.05:
        yield f"Small classes do worse: with all weighted equally, it is {percent(score.balanced_accuracy)}."
    if missed := [each.name for each in score.per_class if each.recall == 0]:
        yield f"It never recognised {listed(missed, most=4)}."
    yield from _what_it_confuses(score)
    yield _how_sure(result)
    if sum(result.card.photos) < FEW_TO_KNOW_USUAL:
        yield "With so few training photos, it may not notice a photo that is none of its classes."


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
    if score.groups < score.n:
        specimens = amount(score.groups, "separate subject")
        return f"{expectation}: a wide range, as the photos show only {specimens}."
    return f"{expectation}: a wide range, which more photos to score would narrow."


def _what_it_confuses(score: Score) -> Iterator[str]:
    mistakes = [cell for cell in score.confusion if cell.true != cell.predicted]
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
    if total == 1:
        yield f"Its one mistake was to take {true} for {predicted}."
    elif count == 1:
        yield f"Its {total:,} mistakes are scattered: no two classes were confused twice."
    elif worst.count == count or len(score.per_class) == 2:
        yield f"It takes {true} for {predicted} in {_part(worst.count, total)} mistakes."
    else:
        yield f"It confuses {true} and {predicted} most: they account for {_part(count, total)} mistakes."


def _part(count: int, total: int) -> str:
    return (
        f"{count:,} of its {total:,}"
        if count < total
        else "both its"
        if total == 2
        else f"all {total:,} of its"
    )


def _how_sure(result: Evaluation) -> str:
    verdicts, promise = result.score.verdicts, f"{result.card.recipe.sure * 100:g}%"
    if result.card.trust.sure_from is None:
        return (
            f"It never calls an answer sure: training could not show that {promise} of them would be right."
        )
    if not verdicts.sure:
        return "It was sure of none of these answers."
    outcome = (
        f"It was sure of {percent(verdicts.sure / result.score.n)} of its answers, "
        f"and {percent(verdicts.sure_and_right / verdicts.sure)} of those were right"
    )
    return f"{outcome}, short of the {promise} it aims for." if sure_falls_short(result) else f"{outcome}."


def _steps_for_model(result: Evaluation) -> Iterator[str]:
    """The most pressing first: reasons to doubt the score, then ways to raise it."""
    score, found = result.score, by_kind(result.findings)
    if result.card.synthetic:
        yield "train on real photos of your own, in one folder for each class."
    if score.unverified:
        yield f"photograph other specimens of {listed(score.unverified, most=4)}, then train again."
    yield from (KINDS[kind].step for kind in UNDERMINING if kind in found)
    if score.verdicts.unfamiliar >= max(3, MANY_UNFAMILIAR * score.n):
        share = percent(score.verdicts.unfamiliar / score.n)
        yield f"train on photos like the scored ones too; {share} of them were unfamiliar to the model."
    if "tiny-class" in found and score.balanced_accuracy < 0.9:
        yield KINDS["tiny-class"].step
    if _is_guessing(score):
        yield "check the labels, and that you can tell the classes apart; it hardly beats guessing."
    if sure_falls_short(result):
        yield "add training photos from more days, places and specimens, as varied as the scored ones."
    mistakes = round(score.n * (1 - score.accuracy))
    # A few doubtful labels are not what holds back a model that makes many mistakes.
    doubtful = [kind for kind in found if kind in ("conflict", "suspect-label")]
    yield from (KINDS[kind].step for kind in doubtful if len(found[kind]) >= mistakes / 4)
    yield from _steps_with_more_photos(result)
    yield "try the model on new photos, taken on another day, before you rely on it."


def _steps_with_more_photos(result: Evaluation) -> Iterator[str]:
    score = result.score
    ranked = sorted((each.f1, each.name) for each in score.per_class if each.f1 is not None)
    weak = [name for f1, name in ranked if f1_in_words(f1) in ("OK", "not good")][:2]
    helps = more_photos_help(result) if isinstance(result, Training) else None
    if helps:
        first = f", starting with {listed(weak)}" if weak and len(ranked) > len(weak) else ""
        yield f"add more photos{first}; accuracy was still rising with the last ones."
    if any(finding.kind == "tiny-class" for finding in result.findings):
        yield KINDS["tiny-class"].step
    if weak and helps is None:
        yield f"add more varied training photos of {listed(weak)}, where the model is weakest."
    if weak:
        yield f"look at the mistakes on {listed(weak)}; clearer photos may help more than more of the same."
    if result.card.trust.sure_from is None:
        yield "add more training photos, so that the model can show which of its answers are sure."
    if score.interval[1] - score.interval[0] >= WIDE_INTERVAL:
        yield "score the model on more photos, of new specimens, to narrow the range."
