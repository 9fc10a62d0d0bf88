"""The one spelling in which categories are compared."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels import arrays

_FEW_WORDS = 32
"""Python looks at this many sooner than Arrow's functions can be called, which matters to a request of one row."""


def normalise_words(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Text without spaces around it and in Unicode's composed form, with null for empty text.

    These are the differences that a file format or an operating system brings in by itself.
    """
    if len(column) <= _FEW_WORDS and _are_normal(column):
        return arrays.whole(column)
    words = pc.utf8_trim_whitespace(arrays.whole(column).cast(pa.string()))
    if pc.all(pc.string_is_ascii(words)).as_py() is False:
        # Arrow's own utf8_normalize takes letters apart, but does not put them together again.
        encoded = words.dictionary_encode()
        composed = [unicodedata.normalize("NFC", word) for word in encoded.dictionary.to_pylist()]
        words = pa.array(composed, pa.string()).take(encoded.indices)
    if pc.min(pc.binary_length(words)).as_py() == 0:
        words = pc.if_else(pc.equal(words, ""), None, words)
    return words


class Vocabulary:
    """Words that a model knows by their places."""

    def __init__(self, words: list[str]) -> None:
        self._words = pa.array([*words, None], pa.string())
        self._places: dict[str | None, float] = {word: place for place, word in enumerate(words)}
        self._places[None] = np.nan

    def find(self, words: pa.Array) -> np.ndarray:
        """Each word's place, with NaN for null and infinity for a word that is not known."""
        if len(words) <= _FEW_WORDS:
            return np.array([self._places.get(word, np.inf) for word in words.to_pylist()])
        places = arrays.numbers(pc.index_in(words, self._words))
        places = np.where(np.isnan(places), np.inf, places)
        return np.where(places == len(self._words) - 1, np.nan, places)


def _are_normal(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether the words plainly need no change."""
    if not pa.types.is_string(column.type):
        return False
    return all(word is None or (word and word.isascii() and word == word.strip()) for word in column.to_pylist())
