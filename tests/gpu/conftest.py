import contextlib

import jax
import pytest

from jaxbandit import kernel
from jaxbandit.simulation import plan


@pytest.fixture
def as_if_on_a_gpu():
    """Within it, code is traced as for a GPU, with or without its kernel."""
    if jax.default_backend() != "cpu":
        pytest.skip("this machine has the real thing; run scripts/gpu-check")

    @contextlib.contextmanager
    def pretending(with_kernel):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jax, "default_backend", lambda: "gpu")
            patch.setattr(plan, "free_memory", lambda: 2**32)
            patch.setattr(kernel, "_available", lambda: with_kernel)
            # Traces for the CPU must not be reused, nor these ones later.
            patch.setattr("jaxbandit.simulation.api.trial_version", lambda *_: f"gpu, kernel {with_kernel}")
            yield

    return pretending
