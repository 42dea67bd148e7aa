from argparse import ArgumentParser
from typing import Any


def serve_options(parser: ArgumentParser) -> None:
    pass


def serve(**options: Any) -> int:
    raise NotImplementedError
