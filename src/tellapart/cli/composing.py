from argparse import ArgumentParser
from typing import Any


def compose_options(parser: ArgumentParser) -> None:
    pass


def tiles_options(parser: ArgumentParser) -> None:
    pass


def compose(**options: Any) -> int:
    raise NotImplementedError


def tiles(**options: Any) -> int:
    raise NotImplementedError
