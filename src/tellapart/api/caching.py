"""`cache`."""

from itertools import chain

from tellapart.backbones.cache import cache_file, cache_limit
from tellapart.datasets.published import PUBLISHED
from tellapart.errors import OutputError
from tellapart.places import cache_folder, checkpoint_files
from tellapart.records.results import CacheState
from tellapart.transfer.kept import kept_files


def cache(*, clear: bool = False) -> CacheState:
    """What the cache holds, after emptying it if asked. Downloaded weights are in the Hugging Face cache."""
    # By name, since TELLAPART_CACHE may be a folder that holds other things too.
    kinds = (
        [cache_file()],
        [*(source.archive for source in PUBLISHED.values()), *kept_files()],
        checkpoint_files(),
    )
    try:
        for file in chain(*kinds) if clear else ():
            file.unlink(missing_ok=True)
        features, downloads, checkpoints = (
            sum(file.stat().st_size for file in files if file.exists()) for files in kinds
        )
    except OSError as error:
        raise OutputError(
            f"Cannot use {error.filename}: {error.strerror}. Wait for other runs to end, "
            "or set TELLAPART_CACHE to a folder of your own."
        ) from error
    return CacheState(str(cache_folder()), features, cache_limit(), downloads, checkpoints)
