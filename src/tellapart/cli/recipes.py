"""The `recipes` command, and the options of `train` that go with a recipe."""

from argparse import ArgumentParser

import tellapart
from tellapart.cli.console import show


def recipes_options(parser: ArgumentParser) -> None:
    purpose = "print this recipe as a TOML file, to edit and give to `train --recipe`"
    parser.add_argument("name", metavar="NAME", nargs="?", help=purpose)


def network_options(parser: ArgumentParser) -> None:
    purpose = "These need PyTorch. The options after --recipe override what it says."
    add = parser.add_argument_group("training a network from scratch", purpose).add_argument
    add("--recipe", metavar="NAME", help="a name that `tellapart recipes` lists, or a TOML file")
    add("--epochs", metavar="N", type=int, help="passes through the training photos")
    add("--batch-size", metavar="N", type=int, help="photos in each step")
    add("--optimizer", metavar="NAME", help="adam, sgd or muon")
    add("--lr", metavar="RATE", type=float, help="the learning rate")
    add("--steps-per-epoch", metavar="N", type=int, help="make an epoch N steps instead of one pass")
    add("--validation-split", metavar="SHARE", type=float, help="how much of train/ validates, without val/")
    add("--conv-layers", metavar="N", type=int, help="blocks of convolutions; the last one is repeated")
    add("--dense-layers", metavar="N", type=int, help="hidden dense layers; the last one is repeated")
    add("--width", metavar="N", type=int, help="filters in the first block; other layers scale with it")
    add("--no-augment", dest="augment", action="store_false", help="do not vary the training photos")
    add(
        "--colour",
        metavar="SHARE",
        type=float,
        help="also vary brightness, contrast and saturation, as by 0.2",
    )
    add("--keep", metavar="WHICH", help="the epoch to keep: best, on validation photos, or last")


def recipes(name: str | None, json: bool) -> int:
    from tellapart.reports.documents import as_json
    from tellapart.reports.networks import recipe_list, toml_lines

    found = tellapart.recipes(name)
    if name is None:
        show([as_json(found)] if json else recipe_list(found))
    else:
        show([as_json(found[0])] if json else toml_lines(found[0]))
    return 0
