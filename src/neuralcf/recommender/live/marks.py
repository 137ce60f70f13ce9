"""Whether a model and a store are of the same log, and how much of the store the model holds."""

from typing import TYPE_CHECKING

import numpy as np

from neuralcf.core.errors import NeuralCFError, some
from neuralcf.core.report import StoreMark
from neuralcf.data.interactions import Interactions
from neuralcf.data.vocabulary import UNKNOWN
from neuralcf.recommender.fitted import FittedModel
from neuralcf.recommender.live.stored import checked_id, is_storable

if TYPE_CHECKING:
    from neuralcf.store.store import Store

_SAMPLE, _LEAST_SHARED = 200, 0.1


def attach(model: FittedModel, store: "Store") -> StoreMark:
    """Register a model with a store, unless that is of another log. Return what the model holds of it."""
    mark = model.report.store
    if mark is None or mark.store_id != store.id:
        if store.first_use(model.model_id) is None:
            check_same_log(model.data, store)
        mark = StoreMark(
            store_id=store.id, position=0, time=model.data.usual_span and model.data.usual_span[1]
        )
    store.skip_to(mark.position)
    first_used = store.register(model.model_id, _sample_items(model.data))
    # A log whose times were read in the wrong zone may end in the future, and yet holds nothing from there.
    return mark if mark.time is None else mark.model_copy(update={"time": min(mark.time, first_used)})


def delete_user(user: str, data: Interactions, store: "Store") -> tuple[int, int]:
    """Call `Store.forget_user` with the sessions that the user has in a model's log."""
    sessions = [user] if data.schema.sessions_are_users else []
    if data.sessions is not None and data.session is not None:
        theirs = np.setdiff1d(data.session[data.user == data.users.indices([user])[0]], UNKNOWN)
        sessions += filter(is_storable, data.sessions.ids[theirs])
    return store.forget_user(checked_id(user), sessions, data.schema.sessions_are_users)


def deletions_learned(data: Interactions, mark: StoreMark) -> int:
    """Return the position after which the store's deletions apply to a model's log.

    With dates they all do, as a later export may have brought a user's old rows back. With none, a user's old
    rows cannot be told from those that they made afterwards.
    """
    return 0 if data.has_dates else mark.position


def check_same_log(data: Interactions, store: "Store") -> None:
    """Refuse a store that holds something, and of whose items a log knows hardly any."""
    of_model, *held = store.item_samples(_SAMPLE)
    if not any(held):
        return
    samples = [list(dict.fromkeys(sample)) for sample in (of_model, *held) if sample]
    if max((data.items.indices(sample) >= 0).mean() for sample in samples) < _LEAST_SHARED:
        raise NeuralCFError(
            f"The store {store.name} belongs to another log. It has items such as {some(samples[0][:2])}, "
            f"and the model such as {some(data.items.ids[:2])}. Give each log a store of its own."
        )


def _sample_items(data: Interactions) -> list[str]:
    """Return the items of some events from all over a log, and of its latest, which a later log has too."""
    spread = np.linspace(0, len(data) - 1, _SAMPLE // 2).astype(int)
    count = min(_SAMPLE // 2, len(data))
    latest = spread if data.time is None else np.argpartition(data.time, -count)[-count:]
    return data.items.ids[np.unique(data.item[np.append(spread, latest)])].tolist()
