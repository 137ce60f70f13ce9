"""What sasrec reads, what it must not, and the softmax that it is trained by."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from fitted import scores
from logs import crowded, log_s
from messages import refused_in_shell
from torch.nn.functional import cross_entropy

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.data.new_events import NewEvents
from neuralcf.data.query import Query
from neuralcf.evaluation.validation import hold_out
from neuralcf.models.sasrec.learner import NextItemStep
from neuralcf.models.sasrec.packing import PackedSequences
from neuralcf.models.sasrec.scorer import SASRecScorer
from neuralcf.models.sasrec.sequences import START

ITEMS, DAY, FIRST_DAY = 30, 86_400, 1_700_006_400
SMALL = {"factors": 16, "history_length": 8, "epochs": 2, "batch_size": 256}


def walks(users=120, length=10, per_day=1):
    """Each user walks round a ring of items from a start of their own, so only order tells what is next."""
    rows = [
        (f"u{user}", f"i{(7 * user + step) % ITEMS:02}", FIRST_DAY + step // per_day * DAY)
        for user in range(users)
        for step in range(length)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@cache
def walker(**settings):
    return neuralcf.SASRec(**SMALL | {"epochs": 12, "dropout": 0.1} | settings).fit(
        walks(), validate_by="last", threads=1
    )


def scorer_for(data, **settings):
    return SASRecScorer(SASRecScorer.resolve_settings(SASRecScorer.Settings.make(SMALL | settings), data))


@pytest.mark.parametrize("settings", [{}, {"negatives": 8}], ids=["whole", "sampled"])
def test_it_learns_what_comes_next(settings):
    model = walker(**settings)
    top = model.recommend(k=1)
    assert top["item"].tolist() == [f"i{(7 * int(user[1:]) + 10) % ITEMS:02}" for user in top["user"]]
    for history, expected in ((["i20", "i04", "i05"], "i06"), (["i04", "i19", "i20"], "i21")):
        assert model.recommend(history=history, k=1)["item"].tolist() == [expected]


def test_at_reads_what_came_strictly_before_and_a_history_goes_on_from_it():
    model, fourth = walker(), pd.Timestamp(FIRST_DAY + 3 * DAY, unit="s")
    for asked, history in [
        ({"at": fourth}, range(3)),
        ({"at": fourth + pd.Timedelta(seconds=1)}, range(4)),
        ({"at": fourth, "history": ["i17", "i01"]}, [0, 1, 2, 17, 1]),
        ({}, range(10)),
    ]:
        stranger = scores(model, history=[f"i{item:02}" for item in history])
        np.testing.assert_allclose(scores(model, "u0", **asked), stranger, atol=1e-4)
    before_all = [scores(model, user, at="2001-01-01") for user in ("u0", "u1")]
    assert before_all[0].equals(before_all[1])


def test_rows_of_any_length_score_together_as_they_do_alone():
    scorer, rng = walker().fitted.scorer, np.random.default_rng(0)
    query = Query(rng.integers(-1, 4, 40), time=10**6 * (FIRST_DAY + DAY * rng.integers(12, size=40)))
    np.testing.assert_allclose(scorer(query), [scorer(query[[row]])[0] for row in range(40)], atol=1e-4)


def test_lifts_are_what_removal_costs_even_beyond_the_window():
    model, history = walker(), [f"i{item:02}" for item in (1, 2, 3, 9, 4, 5, 6, 9, 7, 8)]
    why = model.explain(item="i09", history=history, k=99)
    without = {one: scores(model, history=[i for i in history if i != one])["i09"] for one in history[2:]}
    lifts = {reason["item"]: reason["lift"] for reason in why.reasons}
    assert lifts == pytest.approx({one: why.score - score for one, score in without.items()}, abs=1e-4)


def test_the_order_of_rows_within_an_instant_changes_nothing():
    rows = walks(per_day=3).assign(plays=lambda rows: 1 + rows.index % 4)
    data = neuralcf.read(rows, weight_col="plays")
    shuffled = data.take(np.random.default_rng(0).permutation(len(data)))
    one, other = (
        neuralcf.SASRec(**SMALL).fit(log, validate_by="last", threads=1) for log in (data, shuffled)
    )
    assert one.info()["validation"]
    pd.testing.assert_frame_equal(one.recommend(), other.recommend(), check_exact=True)


def test_no_held_out_row_informs_the_network_or_its_sequences():
    data, found = neuralcf.read(walks()), []
    held_out = hold_out(data, "last", Run()).held_out
    for log in (data, replace(data, item=np.where(held_out, (data.item + 5) % ITEMS, data.item))):
        validation = hold_out(log, "last", Run())
        scorer = scorer_for(log, epochs=1, negatives=8)  # with one epoch, early stopping has no choice
        scorer.fit(validation.train, Run(), validation)
        before = scorer(Query(np.arange(len(log.users))))
        scorer.refit(log, Run(), validation)
        found.append((before, scorer.state()["items"]))
    np.testing.assert_array_equal(found[0][0], found[1][0])
    assert not np.allclose(found[0][1], found[1][1])


def test_a_packed_batch_has_the_loss_of_each_prefix_asked_alone():
    """So no position sees a later one or another user's, and the softmax is over the whole catalogue."""
    data, rng = crowded(0), np.random.default_rng(0)
    scorer = scorer_for(data, history_length=32, dropout=0)
    scorer.fit(data, Run(), None)
    examples = PackedSequences(data, scorer.settings)
    (batch,) = examples.batches(examples.epoch(rng), rng)
    loss, _ = NextItemStep(scorer.network.module, scorer.settings)(batch)

    network, sequences, logits = scorer.network.module, batch.query.new_events, []
    assert len(sequences) > -(-len(batch.users) // 32)
    for sequence in np.split(sequences.items, sequences.starts[1:-1]):
        for stop in range(1, len(sequence) + 1):
            tokens = torch.as_tensor(sequence[None, :stop])
            state = network.encode(tokens, network.items[tokens], torch.arange(stop)[None], last_only=True)
            logits.append(network.items @ state[0, 0])
            if sequence[0] == START and stop > 1:
                query = Query(np.array([-1]), new_events=NewEvents.of([sequence[1:stop]]))
                np.testing.assert_allclose(scorer(query)[0], logits[-1].detach(), atol=1e-5)
    expected = cross_entropy(torch.stack(logits), torch.as_tensor(batch.items[:, 0]).long())
    assert loss == pytest.approx(expected.item(), abs=1e-5)


def test_an_epoch_predicts_each_event_once_and_workers_share_its_rows():
    data = neuralcf.read(walks(per_day=2))
    scorer = scorer_for(data)
    examples = PackedSequences(data, scorer.settings)
    order = examples.epoch(np.random.default_rng(0))

    def steps(own):
        return [
            step
            for batch in examples.batches(order, np.random.default_rng(1), own=own)
            for step in zip(batch.users, batch.query.new_events.items, batch.items[:, 0], strict=True)
        ]

    assert sorted((user, item) for user, _, item in steps(None)) == sorted(
        zip(data.user, data.item, strict=True)
    )
    assert sorted(steps(range(50)) + steps(range(50, 120))) == sorted(steps(None))
    assert not any(previous == item for _, previous, item in steps(None))


@pytest.mark.parametrize("negatives", [6, 8], ids=["sampled", "whole"])
def test_mask_seen_hides_a_users_past_items_and_none_of_their_future(negatives):
    data, rng = replace(crowded(0), time=np.arange(120)), np.random.default_rng(0)
    assert not scorer_for(data).settings.mask_seen
    assert scorer_for(neuralcf.read(walks())).settings.mask_seen
    scorer = scorer_for(data, mask_seen=True, negatives=negatives)
    examples = PackedSequences(data, scorer.settings)
    order = examples.epoch(rng)
    ((pool,),) = (batch.pools for batch in examples.batches(order, rng))
    expected = {
        (row, column)
        for row, event in enumerate(order)
        for column, item in enumerate(pool.items)
        if item in examples.items[: event + 1][examples.users[: event + 1] == examples.users[event]]
    }
    assert set(zip(*pool.false_negatives, strict=True)) == expected


def test_logq_makes_a_sampled_softmax_learn_the_items_chances():
    counts = {f"i{item}": 400 // 2**item for item in range(5)}
    rows = pd.DataFrame({"item": np.repeat(list(counts), list(counts.values()))})
    rows, errors = rows.assign(user=rows.index % (len(rows) - 1), time=FIRST_DAY + rows.index), []
    for logq in (True, False):
        settings = SMALL | {"negatives": 4, "epochs": 8, "batch_size": 64, "depth": 1, "dropout": 0}
        model = neuralcf.SASRec(**settings, logq=logq).fit(rows, validation=False, threads=1)
        errors.append(np.ptp(scores(model, "0", at="2001-01-01") - np.log(list(counts.values()))))
    assert errors[0] < 0.6 < 1.2 < errors[1]


def test_a_log_with_no_times_is_refused_by_the_options_that_give_them():
    with refused_in_shell(r"--time-col.*--time-format order"):
        neuralcf.SASRec().fit(log_s())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"heads": 3}, "must divide factors"),
        ({"loss": "bpr"}, "softmax"),
        ({"sampler": "hard"}, "sampler=hard"),
        ({"shared_negatives": False}, "needs shared_negatives"),
        ({"temperature": 0.5}, "no effect"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, expected):
    with pytest.raises(NeuralCFError, match=expected):
        neuralcf.SASRec(**settings)
