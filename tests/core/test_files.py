import os
import threading
from pathlib import Path

import pytest

from neuralcf import NeuralCFError
from neuralcf.core import files
from neuralcf.core.files import atomic_write
from neuralcf.core.locks import locked


def test_writers_take_turns_and_leave_no_lock(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add():
        for _ in range(10):
            with locked(path), atomic_write(path) as temporary:
                temporary.write_text(str(int(path.read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert path.read_text() == "40"
    assert list(tmp_path.iterdir()) == [path]


def test_a_writer_removes_what_a_killed_one_left_of_its_own_file_alone(tmp_path):
    for folder, name in ((".neuralcf-1", "m.ncf"), (".neuralcf-2", "other.ncf")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text("user 12347")
    with atomic_write(tmp_path / "m.ncf") as temporary:
        temporary.write_text("new")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".neuralcf-2", "m.ncf"]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_group_and_mode(tmp_path):
    (path := tmp_path / "m.ncf").touch(0o640)
    os.chown(path, 1234, 4321)
    with atomic_write(path) as temporary:
        temporary.write_text("new")
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1234, 4321, 0o640)


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_target_that_a_reader_holds_on_windows_loses_no_output(tmp_path, monkeypatch, refusals):
    (path := tmp_path / "m.ncf").write_text("old")
    replace, left = Path.replace, iter(range(refusals))

    def as_on_windows(self, target):
        if target == path and next(left, None) is not None:
            raise PermissionError
        return replace(self, target)

    def write():
        with atomic_write(path) as temporary:
            temporary.write_text("new")

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    if refusals == 2:
        write()
        assert path.read_text() == "new"
    else:
        with pytest.raises(NeuralCFError, match=r"The new file is .*m\.ncf\.new"):
            write()
        assert (path.read_text(), (tmp_path / "m.ncf.new").read_text()) == ("old", "new")
