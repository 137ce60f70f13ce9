import errno
import signal
import subprocess
import sys
import time

import pytest

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning
from neuralcf.cli import main
from neuralcf.core import checksummed
from neuralcf.core.files import atomic_write
from neuralcf.core.run import Run
from neuralcf.evaluation.validation import hold_out
from neuralcf.models.registry import scorer_class
from neuralcf.training.checkpoint import Checkpoint


class Crash(BaseException):
    pass


def crash_after(monkeypatch, writes):
    write, count = Checkpoint.write, iter(range(1, 1000))

    def failing(self, *arguments):
        write(self, *arguments)
        if next(count) == writes:
            raise Crash

    monkeypatch.setattr(Checkpoint, "write", failing)


def saved(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "settings", "crashes"),
    [
        ("neumf", {"pretrain": True, "epochs": 2}, (1, 3, 6, 7)),
        ("gmf", {"epochs": 9, "patience": 1, "schedule": "constant", "learning_rate": 0.5}, (2,)),
        ("mf", {"optimizer": "row-adam", "sampler": "dens", "loss": "bpr", "epochs": 2}, (1,)),
        ("ngcf", {"epochs": 2, "message_dropout": 0.1}, (1,)),
        ("context-ncf", {"epochs": 2}, (1, 3)),
        ("blend", {"epochs": 2}, (1, 3)),
        ("sasrec", {"epochs": 2, "factors": 8, "negatives": 16}, (1, 3)),
    ],
)
def test_a_resumed_run_ends_with_the_same_file(name, settings, crashes, log, tmp_path, monkeypatch):
    options = {"settings": settings | {"batch_size": 2048}, "threads": 1}
    unbroken = saved(neuralcf.train(log, name, **options), tmp_path / "a")
    for writes in crashes:
        path = tmp_path / f"{writes}.checkpoint"
        with monkeypatch.context() as patch, pytest.raises(Crash):
            crash_after(patch, writes)
            neuralcf.train(log, name, checkpoint=path, **options)
        with monkeypatch.context() as patch:
            stages, write = [], Checkpoint.write
            patch.setattr(Checkpoint, "write", lambda *all_, to=stages, by=write: to.append(by(*all_)))
            model = neuralcf.train(log, name, checkpoint=path, resume=True, **options)
        assert len(stages) == len(model.info()["epochs"]) - writes
        assert saved(model, tmp_path / "b") == unbroken


def test_two_networks_of_one_fit_each_resume_from_their_own_stages(log, tmp_path, monkeypatch):
    data, epochs = neuralcf.read(log[:1500]), {"context-ncf": 2, "sasrec": 3}

    def fit(names, path=None, resume=False):
        run = Run(checkpoint=path and Checkpoint(path, {}, resume, None))
        validation, scorers = hold_out(data, "random", run), []
        for name, kind in zip(names, map(scorer_class, names), strict=True):
            settings = kind.Settings.make({"epochs": epochs[name], "factors": 8, "batch_size": 512})
            scorers.append(kind(kind.resolve_settings(settings, data)))
            scorers[-1].fit(validation.train, run, validation)
        for scorer in scorers:
            scorer.refit(data, run, validation)
        return [{key: a.tobytes() for key, a in scorer.state().items()} for scorer in scorers], len(
            run.epochs
        )

    alone = [fit([name]) for name in epochs]
    unbroken = [states[0] for states, _ in alone], sum(count for _, count in alone)
    assert fit(epochs) == unbroken
    for writes in range(1, unbroken[1] + 1):
        path = tmp_path / str(writes)
        with monkeypatch.context() as patch, pytest.raises(Crash):
            crash_after(patch, writes)
            fit(epochs, path)
        with monkeypatch.context() as patch:
            crash_after(patch, unbroken[1] - writes + 1)  # if any epoch ran again
            assert fit(epochs, path, resume=True) == unbroken


@pytest.mark.system
def test_after_kill_9_resume_gives_the_same_model(log_file, tmp_path):
    def words(name):
        return [
            "train",
            str(log_file),
            "-m",
            "gmf",
            "-o",
            str(tmp_path / name),
            "--no-validation",
            "-s",
            "epochs=60",
        ]

    process = subprocess.Popen([sys.executable, "-m", "neuralcf", *words("b")], stderr=subprocess.DEVNULL)
    while not (tmp_path / "b.checkpoint").exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert main([*words("b"), "--resume"]) == main(words("a")) == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_resume_refuses_what_has_changed_and_leaves_the_checkpoint(log, tmp_path):
    path = tmp_path / "c"
    neuralcf.GMF(epochs=1).fit(log, checkpoint=path)
    before = path.read_bytes()
    for cause, model, data, options in [
        ("other data", neuralcf.GMF(epochs=1), log[1:], {}),
        ("other settings", neuralcf.GMF(epochs=2), log, {}),
        ("other settings", neuralcf.MF(epochs=1), log, {}),
        ("seed", neuralcf.GMF(epochs=1), log, {"seed": 1}),
        ("other validation", neuralcf.GMF(epochs=1), log, {"validation": False}),
    ]:
        with pytest.raises(NeuralCFError, match=cause):
            model.fit(data, checkpoint=path, resume=True, **options)
    assert path.read_bytes() == before
    for damaged in (b"", before[: len(before) // 2], before[:-1] + bytes([before[-1] ^ 1])):
        path.write_bytes(damaged)
        with pytest.raises(NeuralCFError, match="damaged"):
            neuralcf.GMF(epochs=1).fit(log, checkpoint=path, resume=True)
    neuralcf.GMF(epochs=1).fit(log, checkpoint=path)
    assert not path.read_bytes().endswith(damaged[-64:])


def test_the_same_run_resumes_unasked_and_another_starts_afresh(log, tmp_path, caplog):
    caplog.set_level("INFO", "neuralcf")
    path = tmp_path / "c"
    first = neuralcf.GMF(epochs=2).fit(log, checkpoint=path)
    again = neuralcf.GMF(epochs=2).fit(log, checkpoint=path)
    assert "Resuming after epoch" in caplog.text and again.info()["model_id"] == first.info()["model_id"]
    neuralcf.GMF(epochs=2).fit(log, checkpoint=path, seed=1)
    assert "starts afresh" in caplog.text and "other seed" in caplog.text
    first.save(tmp_path / "m.ncf")
    with pytest.raises(NeuralCFError, match="not a checkpoint"):
        first.fit(log, checkpoint=tmp_path / "m.ncf")


def test_a_full_disk_loses_neither_the_last_checkpoint_nor_the_run(log, tmp_path, monkeypatch):
    path, save, kept = tmp_path / "c", checksummed.save_file, []

    def until_full(arrays, temporary, metadata):
        if not path.exists():
            return save(arrays, temporary, metadata)
        kept.append(path.read_bytes())
        temporary.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checksummed, "save_file", until_full)
    with pytest.warns(NeuralCFWarning, match="No checkpoint was saved.*No space left"):
        model = neuralcf.GMF(epochs=3).fit(log, validation=False, checkpoint=path)
    assert len(model.info()["epochs"]) == 3
    assert kept == [path.read_bytes()] * 2
    assert list(tmp_path.iterdir()) == [path]


def test_a_model_that_cannot_be_saved_is_saved_by_the_same_command(log_file, tmp_path, monkeypatch, capsys):
    save = checksummed.save_file

    def full(arrays, temporary, metadata):
        if temporary.name == "m.checkpoint":
            return save(arrays, temporary, metadata)
        raise OSError(errno.ENOSPC, "No space left on device")

    neuralcf.train(log_file, "popular").save(model := tmp_path / "m")
    old = model.read_bytes()
    words = ["train", str(log_file), "-m", "gmf", "-s", "epochs=1", "-o", str(model)]
    with monkeypatch.context() as patch:
        patch.setattr(checksummed, "save_file", full)
        assert main(words) == 2
    assert "Run the same command again to save it" in capsys.readouterr().err
    assert model.read_bytes() == old
    assert main(["train", str(log_file), "-m", "popular", "-o", str(model)]) == 0
    assert (tmp_path / "m.checkpoint").exists()
    monkeypatch.setattr(Checkpoint, "write", lambda *given: pytest.fail("an epoch ran again"))
    assert main(words) == 0
    assert list(tmp_path.iterdir()) == [model]


def test_train_removes_what_a_killed_run_was_writing_and_nothing_else(log_file, tmp_path):
    for number, name in enumerate(("m[1]", "m[1].checkpoint", "m1")):
        (others := tmp_path / f".neuralcf-{number}" / name).parent.mkdir()
        others.touch()
    assert main(["train", str(log_file), "-m", "popular", "-o", str(tmp_path / "m[1]")]) == 0
    assert set(tmp_path.iterdir()) == {tmp_path / "m[1]", others.parent}


def test_a_write_within_a_write_fails_under_the_name_that_was_given(tmp_path):
    with (
        pytest.raises(NeuralCFError) as caught,
        atomic_write(tmp_path / "part") as outer,
        atomic_write(outer),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(caught.value) == f"Cannot write {tmp_path / 'part'}: No space left on device."
    assert not list(tmp_path.iterdir())
