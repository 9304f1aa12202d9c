"""JAX settings that suit a command but that a library must not impose."""

import os
from contextlib import suppress

from vhda_jax.core.processes import usable_cores

_MOST_CPU_DEVICES = 4  # Each has its own copy of the weights.


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's cache, unless they have told JAX where to."""
    import jax
    import pooch

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(pooch.os_cache("vhda-jax") / "compiled"))


def use_a_device_per_core() -> None:
    """For sampling, whose products are too small for several cores to share."""
    import jax

    chosen = jax.config.values["jax_num_cpu_devices"] > 0
    if not chosen and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        with suppress(RuntimeError):  # The devices have been started already.
            jax.config.update("jax_num_cpu_devices", min(len(usable_cores()), _MOST_CPU_DEVICES))
