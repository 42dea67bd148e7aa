"""Whether PyTorch is installed. This module does not import it."""

from importlib.util import find_spec

from tellapart.errors import OptionError

INSTALL = 'pip install ".[torch]" in tellapart\'s folder'


def has_torch() -> bool:
    return all(find_spec(package) for package in ("torch", "timm"))


def require_torch(purpose: str) -> None:
    if not has_torch():
        raise OptionError(f"{purpose} needs PyTorch, which the plain install leaves out. Run {INSTALL}.")
