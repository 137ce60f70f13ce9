from concurrent.futures import ThreadPoolExecutor

import pytest

from neuralcf.core.errors import NeuralCFWarning, collect_notices, warn


def test_notices_are_collected_from_one_thread_and_one_block():
    with pytest.warns(NeuralCFWarning) as warned, ThreadPoolExecutor(1) as pool:
        with collect_notices() as notices:
            warn("mine")
            pool.submit(warn, "another's").result()
        warn("later")
    assert (notices, [str(one.message) for one in warned]) == (["mine"], ["another's", "later"])
