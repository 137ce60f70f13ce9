"""A message holds both spellings of its options, and no reader sees the markers between them."""

import logging
import pickle

import pytest

from neuralcf import NeuralCFError, NeuralCFWarning
from neuralcf.core.errors import log, warn
from neuralcf.core.spelling import either, embedded, for_shell, option

TEXT = (
    f"Give {option('model', 'ease')}, {option('validation', False)} or {option('where', 'a b', repr('a b'))}."
)
PYTHON = "Give model='ease', validation=False or where='a b'."
SHELL = "Give -m ease, --no-validation or --where 'a b'."


def spellings(message):
    return str(message), for_shell(str(message))


def test_an_error_keeps_both_spellings_in_another_process_and_within_another_error():
    error = pickle.loads(pickle.dumps(NeuralCFError(TEXT)))
    assert spellings(error) == spellings(NeuralCFError(str(error))) == (PYTHON, SHELL)
    assert spellings(NeuralCFError(f"No. {embedded(error)}")) == (f"No. {PYTHON}", f"No. {SHELL}")
    assert (f"{error}", error.args, repr(error)) == (PYTHON, (PYTHON,), f"NeuralCFError({PYTHON!r})")


def test_a_warning_and_a_log_record_keep_both(caplog):
    with pytest.warns(NeuralCFWarning) as caught, caplog.at_level(logging.INFO, "neuralcf"):
        warn(TEXT)
        log.info(TEXT)
    warning = caught[0].message
    assert spellings(warning.args[0]) == spellings(caplog.records[0].getMessage()) == (PYTHON, SHELL)
    assert (str(warning), type(str(warning))) == (PYTHON, str)  # pytest-xdist crashes on a subclass


def test_a_password_is_hidden_in_both():
    url = "postgresql://me:secret@db/shop"
    error = NeuralCFError(either(f"read({url!r})", f"train {url}"))
    assert all("me:" in text and "secret" not in text for text in spellings(error))
