"""Kernels that find the place of a word: in a list by a hash table, and in a diagram by its path."""

import numpy as np

from mpiscar.jit import inline, kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing (Knuth, section 6.4)


def slot_count(words: int) -> int:
    """The size of a hash table that is between a quarter and half full."""
    return 2 << max(words, 1).bit_length()


@inline
def first_slot(word: int, slots: np.ndarray) -> np.uint64:
    return (np.uint64(word) * _GOLDEN_RATIO >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32)


@kernel
def fill_slots(words: np.ndarray, slots: np.ndarray) -> None:
    """A hash table with linear probing, from zeros. A slot holds 1 + the first place of a word."""
    for place in range(len(words)):
        if place == 0 or words[place] != words[place - 1]:
            slot = first_slot(words[place], slots)
            while slots[slot]:
                slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
            slots[slot] = place + 1


@inline
def place_of(word: int, words: np.ndarray, slots: np.ndarray) -> int:
    """The first place of `word` in `words`, or -1."""
    slot = first_slot(word, slots)
    while slots[slot] and words[np.uint64(slots[slot] - 1)] != word:
        slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
    return slots[slot] - 1


@kernel
def fill_ranks(
    words: np.ndarray, children: np.ndarray, earlier: np.ndarray, n: int, bits: int, ranks: np.ndarray
) -> None:
    for index in range(len(words)):
        node = 0
        rank = 0
        for place in range(n - 1, -1, -1):
            level = words[index] >> place * bits & (1 << bits) - 1
            if level >= children.shape[1] or children[node, level] < 0:
                rank = -1
                break
            rank += earlier[node, level]
            node = children[node, level]
        ranks[index] = rank
