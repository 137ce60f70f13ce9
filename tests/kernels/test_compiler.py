import os
import shutil
import subprocess
import sys

import pytest

from neuralcf.kernels import compiler

HEAD = "from compiler import kernel\n"


@pytest.fixture
def answer(tmp_path):
    """Runs a kernel that calls one in another file, in a new process. Gives its result and its cache hits."""
    shutil.copy(compiler.__file__, tmp_path)
    (tmp_path / "inner.py").write_text(HEAD + "@kernel()\ndef inner(): return 1")
    (tmp_path / "outer.py").write_text(
        HEAD + "from inner import inner\n@kernel()\ndef outer(): return inner()"
    )

    def answer(**variables):
        code = "from outer import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        words = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(words, cwd=tmp_path, env=environment | variables, text=True).strip()

    return answer


def test_the_cache_is_used_until_a_called_kernel_changes_and_survives_an_emptied_index(answer, tmp_path):
    assert answer() == "1 0"
    (tmp_path / "unrelated.py").write_text(HEAD)
    assert answer() == "1 1"
    (tmp_path / "inner.py").write_text(HEAD + "@kernel()\ndef inner(): return 2")
    assert answer() == "2 0"
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert answer() == "2 0"


def test_kernels_compile_with_no_writable_folder(answer, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file, in which not even root can make a folder
    assert answer(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "1 0"
