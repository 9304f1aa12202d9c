"""JAX settings that suit a command but that a library must not impose."""

import os


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's cache, unless they have told JAX where to."""
    import jax
    import pooch

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(pooch.os_cache("vhda-jax") / "compiled"))
