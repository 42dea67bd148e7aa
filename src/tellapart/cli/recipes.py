from argparse import ArgumentParser
from typing import Any


def recipes_options(parser: ArgumentParser) -> None:
    pass


def network_options(parser: ArgumentParser) -> None:
    pass


def recipes(**options: Any) -> int:
    raise NotImplementedError
