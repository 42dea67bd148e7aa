from argparse import ArgumentParser
from typing import Any


def collect_options(parser: ArgumentParser) -> None:
    pass


def collect(**options: Any) -> int:
    raise NotImplementedError
