"""Check an error as the command line would print it."""

import re
from contextlib import contextmanager

import pytest

from neuralcf import NeuralCFError
from neuralcf.core.spelling import for_shell


@contextmanager
def refused_in_shell(pattern):
    with pytest.raises(NeuralCFError) as caught:
        yield
    assert re.search(pattern, for_shell(str(caught.value))), caught.value
