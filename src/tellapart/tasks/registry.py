"""The tasks, by the name that a card stores."""

from collections.abc import Mapping

from tellapart.errors import OptionError
from tellapart.tasks.classification import Classification
from tellapart.tasks.multilabel import Multilabel
from tellapart.tasks.regression import Regression
from tellapart.tasks.segmentation import Segmentation
from tellapart.tasks.task import HeadTask
from tellapart.wording import flag, series

AnyTask = HeadTask | Segmentation

TASKS: dict[str, type[AnyTask]] = {
    Classification.name: Classification,
    Multilabel.name: Multilabel,
    Regression.name: Regression,
    Segmentation.name: Segmentation,
}


def chosen_task(options: Mapping[str, object]) -> type[AnyTask]:
    """The one whose switch is on. Without a switch, a photo gets one label."""
    names = [name for name in TASKS if options.get(name)]
    if len(names) > 1:
        raise OptionError(f"{series(list(map(flag, names)))} each say what to learn. Give only one of them.")
    return TASKS[names[0]] if names else Classification
