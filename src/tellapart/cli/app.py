from argparse import ArgumentParser
from typing import Any


def app_options(parser: ArgumentParser) -> None:
    pass


def app(**options: Any) -> int:
    raise NotImplementedError
