"""Keep JAX's compiled steps for later commands.

JAX has one cache for a whole process, so only the command sets it: a program that calls `train` keeps its own.
"""

import os
from pathlib import Path

# JAX reads the whole folder whenever it adds to it, so a large cache would slow a first run down.
MOST_BYTES = 100_000_000
# Below this, compiling again is no slower than reading from the cache.
_LEAST_SECONDS = 0.1


def cache_settings() -> dict[str, str]:
    """Return the environment variables that JAX should be imported with. Those that the user has set are left out."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "neuralpde" / "compiled"
    existing = next(each for each in [folder, *folder.parents] if os.path.exists(each))
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or not (folder.is_absolute() and os.access(existing, os.W_OK)):
        return {}
    settings = {
        "JAX_COMPILATION_CACHE_DIR": folder,
        "JAX_COMPILATION_CACHE_MAX_SIZE": MOST_BYTES,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": _LEAST_SECONDS,
    }
    return {name: str(value) for name, value in settings.items() if name not in os.environ}
