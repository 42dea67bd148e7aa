"""`cache`."""

from tellapart.backbones.cache import cache_file, cache_limit
from tellapart.errors import OutputError
from tellapart.places import cache_folder
from tellapart.records.results import CacheState


def cache(*, clear: bool = False) -> CacheState:
    """What the cache holds, after emptying it if asked. Downloaded weights are in the Hugging Face cache."""
    downloads = [file for file in (cache_folder() / "downloads").glob("*") if file.is_file()]
    features = [cache_file()]
    if clear:
        try:
            for file in features + downloads:
                file.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(
                f"Cannot delete {file}: {error.strerror}. Try again when no run uses it."
            ) from error
    sizes = [sum(file.stat().st_size for file in files if file.exists()) for files in (features, downloads)]
    return CacheState(str(cache_folder()), sizes[0], cache_limit(), sizes[1])
