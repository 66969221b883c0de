import numpy as np
import pytest

from craniotomy import Scope, brain


@pytest.fixture
def opened():
    """A sphere with a cavity under a camera tilted by 20°, and the points that it sees."""
    scope = Scope(brain("sphere").resected(), np.random.default_rng(1), 20, (100, 170))
    return scope, scope.visible(samples=80_000)[0]
