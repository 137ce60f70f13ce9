"""TF-IDF vectors of the items' text, in any script, with no dictionary or model of the language.

The terms are words in any letter case, and the item's categories. HTML tags are left out, and only the first
2,000 characters of a description are read. Chinese, Japanese, Thai, Lao, Khmer and Burmese have no spaces
between words, and Korean has none before a particle. Their terms are therefore pairs of characters, single
ideographs, and the first syllable of each Korean word.
"""

import re
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from neuralcf.data.attributes import Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.features.encoder import Encoder

_MAX_CHARACTERS = 2_000
"""Only the start of a longer text is read, which bounds the terms of one item."""
_MARKUP = r"</?[a-z][^<>]*>|&#?\w{2,8};"
_BETWEEN_WORDS = r"[^\pL\pM\pN]+"
_IDEOGRAPHS = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HANGUL = "\uac00-\ud7a3"
_KANA_AND_SOUTHEAST_ASIAN = "\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED_RUN = re.compile(f"([{_IDEOGRAPHS}{_HANGUL}{_KANA_AND_SOUTHEAST_ASIAN}]+)")
"""Scripts that put no spaces between words or, in Korean, none between a word and its particles."""
_WORD_CHARACTER = re.compile(f"[{_IDEOGRAPHS}]|^[{_HANGUL}]")
"""A character that can be a word alone: an ideograph, or the syllable with which a Korean stem starts."""


def item_tfidf(catalog: Catalog) -> sparse.csr_array:
    """Return the float32 items x terms matrix of TF-IDF weights, whose rows have a length of 1.

    The terms are those of the titles and the descriptions, and the items' categories. An item's description
    weighs as much as its title and categories together, however long it is. An item with no terms has an
    empty row.
    """
    size = len(catalog)
    texts = [
        np.full(size, "", object) if part is None else part for part in (catalog.titles, catalog.descriptions)
    ]
    counts = _term_counts(np.concatenate(texts))
    categories = _categories(catalog)
    titles = sparse.hstack([counts[:size], categories], format="csr")
    descriptions = sparse.hstack([counts[size:], sparse.csr_array(categories.shape, dtype=np.float32)], "csr")

    items_with_term = np.bincount((titles + descriptions).indices, minlength=titles.shape[1])
    idf = 1 + np.log((1 + size) / (1 + items_with_term))
    for field in (titles, descriptions):
        field.data = ((1 + np.log(field.data)) * idf[field.indices]).astype(np.float32)
    weights = _unit_rows(_unit_rows(titles) + _unit_rows(descriptions))
    weights.sort_indices()
    return weights


def _word_terms(word: str) -> list[str]:
    """Return a word's terms: itself or, in a script without spaces, its character bigrams and unigrams."""
    if word.isascii():
        return [word] if word else []
    parts = _UNSPACED_RUN.split(word)
    terms = [part for part in parts[::2] if part]
    for run in parts[1::2]:
        terms += [run[start : start + 2] for start in range(len(run) - 1)]
        terms += _WORD_CHARACTER.findall(run) if len(run) > 1 else [run]
    return terms


def _term_counts(texts: np.ndarray) -> sparse.csr_array:
    """Return how often each term occurs in each text. Only the distinct words are handled in Python."""
    import pyarrow as pa  # it is slow to import
    import pyarrow.compute as pc

    cells = pc.utf8_slice_codeunits(pa.array(texts, pa.large_string()), 0, _MAX_CHARACTERS)
    cells = pc.utf8_lower(pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring_regex(cells, _MARKUP, " ")
    words = pc.split_pattern_regex(cells, _BETWEEN_WORDS)
    coded_words = words.flatten().dictionary_encode()
    terms = [_word_terms(word) for word in coded_words.dictionary.to_pylist()]
    coded_terms = pa.array(chain.from_iterable(terms), pa.large_string()).dictionary_encode()
    words_of_texts = _occurrences(coded_words, words.offsets.to_numpy())
    return words_of_texts @ _occurrences(coded_terms, np.cumsum([0, *map(len, terms)]))


def _occurrences(coded: Any, starts: np.ndarray) -> sparse.csr_array:
    """Return a matrix whose row n counts the codes from `starts[n]` up to `starts[n + 1]`."""
    index_type = np.int32 if len(coded) < 2**31 else np.int64
    codes = coded.indices.to_numpy().copy()
    entries = np.ones(len(coded), np.float32), codes, starts.astype(index_type)
    return sparse.csr_array(entries, shape=(len(starts) - 1, len(coded.dictionary)))


def _categories(catalog: Catalog) -> sparse.csr_array:
    """Return a matrix with a 1 for each category and list member that an item shares with another."""
    columns = {} if catalog.features is None else catalog.features.columns
    labelled = {name: column for name, column in columns.items() if column.kind != "number"}
    features = Attributes(labelled, len(catalog))
    return Encoder.fit(features).encode(features).sign()


def _unit_rows(weights: sparse.csr_array) -> sparse.csr_array:
    """Scale each row that is not empty to a length of 1, in place."""
    lengths = np.sqrt(weights.power(2).sum(axis=1))
    weights.data /= np.repeat(lengths, np.diff(weights.indptr))
    return weights
