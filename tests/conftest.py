import ast

import pytest

from neuralpde.cli.cache import cache_settings


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Share compiled steps between the tests, and keep them apart from the user's."""
    import jax

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name, value in cache_settings().items():
            jax.config.update(name.lower(), value if name.endswith("DIR") else ast.literal_eval(value))
        yield
