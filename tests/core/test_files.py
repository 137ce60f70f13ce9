import errno
import os
import tempfile
import threading
from pathlib import Path

import pytest

from neuralcf import NeuralCFError
from neuralcf.core import files
from neuralcf.core.access import PRIVATE, PUBLIC, Access
from neuralcf.core.files import atomic_write, remove_leftovers
from neuralcf.core.locks import locked

needs_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="it acts as other accounts")


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("has_flock", [True, False])
def test_writers_take_turns_and_leave_no_lock(tmp_path, monkeypatch, has_flock):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if not has_flock:
        monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", missing)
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


def test_clearing_leftovers_spares_the_locks_and_files_of_a_running_job(tmp_path):
    (stale := tmp_path / ".neuralcf-lock-stale").touch()
    with atomic_write(tmp_path / "part-1") as temporary:
        held = set(tmp_path.iterdir()) - {stale}
        other = threading.Thread(target=lambda: remove_leftovers(tmp_path / "part-?", is_pattern=True))
        other.start()
        other.join()
        assert temporary.exists() and set(tmp_path.iterdir()) == held


@needs_root
@pytest.mark.parametrize(("folder_mode", "lock_mode"), [(0o777, None), (0o777, 0o644), (0o1777, None)])
def test_the_lock_file_of_a_killed_job_does_not_block_another_account(folder_mode, lock_mode):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(folder_mode)
        with locked(folder / "m.ncf"):
            (lock,) = folder.iterdir()
            mode = lock_mode or lock.stat().st_mode
        lock.touch()
        lock.chmod(mode)
        os.chown(lock, 1234, 1234)
        os.seteuid(4321)
        try:
            with atomic_write(folder / "m.ncf") as temporary:
                temporary.write_text("new")
        finally:
            os.seteuid(0)
        assert (folder / "m.ncf").read_text() == "new"


@needs_root
def test_a_new_file_is_shared_only_with_the_group_of_its_source(tmp_path):
    with atomic_write(path := tmp_path / "m.ncf", Access(group=4321)):
        pass
    assert path.stat().st_gid == 4321 and not path.stat().st_mode & 0o007
    assert Access(group=4321).narrow(0o644, group=100) == 0o600
    assert Access(group=1) & Access(group=2) == PRIVATE and PUBLIC & Access(group=2) == Access(group=2)


@needs_root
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
