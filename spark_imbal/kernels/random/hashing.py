"""Counter-based randomness: every draw is a function of a row's key and a salt, never of its position."""

import hashlib

import numpy as np

POSITIONS = 2**53
"""Keys are ordered by their top 53 bits, which a double holds exactly."""

SPARK_SEED = 42

# The five primes of XXH64.
_P1, _P2, _P3, _P4, _P5 = (
    np.uint64(prime)
    for prime in (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5)
)


def _rotate(words: np.ndarray, bits: int) -> np.ndarray:
    word = words.dtype.type
    return (words << word(bits)) | (words >> word(8 * words.itemsize - bits))


def absorb_long(state: np.ndarray, value: np.ndarray | int) -> np.ndarray:
    """XXH64 of one long, with ``state`` as its seed."""
    words = np.atleast_1d(np.asarray(value, dtype=np.int64)).view(np.uint64)
    state = (state + _P5 + np.uint64(8)) ^ (_rotate(words * _P2, 31) * _P1)
    return _scramble(_rotate(state, 27) * _P1 + _P4)


def absorb_int(state: np.ndarray, values: np.ndarray) -> np.ndarray:
    """XXH64 of one int, with ``state`` as its seed."""
    words = values.astype(np.int32).view(np.uint32).astype(np.uint64)
    state = (state + _P5 + np.uint64(4)) ^ (words * _P1)
    return _scramble(_rotate(state, 23) * _P2 + _P3)


def _scramble(state: np.ndarray) -> np.ndarray:
    state = (state ^ (state >> np.uint64(33))) * _P2
    state = (state ^ (state >> np.uint64(29))) * _P3
    return state ^ (state >> np.uint64(32))


def mix(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """Independent keys, one set for each salt. Equal to Spark's ``xxhash64(key, salt)`` on two longs."""
    return absorb_long(absorb_long(np.array([SPARK_SEED], dtype=np.uint64), keys), salt).view(np.int64)


def position(keys: np.ndarray) -> np.ndarray:
    """Each key's place among the ``POSITIONS``."""
    return (keys.view(np.uint64) >> np.uint64(11)).astype(np.float64)


def uniform(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """A number from 0 up to 1 for each key, independent for each salt."""
    return position(mix(keys, salt)) / POSITIONS


def salt_of(*parts: object) -> int:
    """A non-negative long that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "big") >> 1


def partition_keys(partitions: int) -> np.ndarray:
    """For each partition, an int that Spark's hash partitioner (Murmur3, seed 42) sends to it."""
    word = np.uint32
    candidates = np.arange(32 * partitions + 64, dtype=word)  # So many that they miss no partition.
    state = _rotate(candidates * word(0xCC9E2D51), 15) * word(0x1B873593)
    state = (_rotate(state ^ word(42), 13) * word(5) + word(0xE6546B64)) ^ word(4)
    state = (state ^ (state >> word(16))) * word(0x85EBCA6B)
    state = (state ^ (state >> word(13))) * word(0xC2B2AE35)
    state ^= state >> word(16)
    _, first = np.unique(state.view(np.int32) % partitions, return_index=True)
    return first
