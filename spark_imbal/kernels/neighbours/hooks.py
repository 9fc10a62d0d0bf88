"""Calling a sampler's hook, which a user may have written, and checking its answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_ASKED_AGAIN = 64


class HookError(ValueError):
    """A hook's answer cannot be used."""


@dataclass(frozen=True)
class Hook:
    name: str
    function: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    gives_weights: bool
    """Otherwise it gives a mask."""

    def __call__(self, classes: np.ndarray, neighbour_classes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        answer = self._answer(classes, neighbour_classes, distances)
        # Dividing by the sum of a batch is an easy mistake, which would show only on a table of several batches.
        if few := min(len(classes) // 2, _ASKED_AGAIN):
            again = self._answer(classes[:few], neighbour_classes[:few], distances[:few])
            if not np.allclose(again, answer[:few], rtol=1e-4, atol=0):
                raise HookError(
                    f"{self.name} gave a row two different answers. It sees the table in batches, so each answer must"
                    " depend on that row alone: do not draw random numbers, or scale by a sum over the rows."
                )
        return answer

    def _answer(self, *arrays: np.ndarray) -> np.ndarray:
        returned, rows = self.function(*(array.copy() for array in arrays)), len(arrays[0])
        answer = np.asarray(returned)
        if answer.shape != (rows,):
            what = f"the shape {answer.shape}" if answer.ndim else repr(returned)[:80]
            raise HookError(
                f"{self.name} must return one value for each row, an array of shape ({rows},), but returned {what}."
                " Combine each row's neighbours with axis=1."
            )
        if answer.dtype.kind not in ("biuf" if self.gives_weights else "b"):
            wanted = "numbers" if self.gives_weights else "booleans, such as the result of a comparison"
            raise HookError(f"{self.name} returned values of type {answer.dtype}. Return {wanted}.")
        if not self.gives_weights:
            return answer
        weights = answer.astype(np.float64)
        if len(unusable := weights[~(np.isfinite(weights) & (weights >= 0))]):
            raise HookError(
                f"{self.name} returned the weight {unusable[0]}. Return finite weights of 0 or more, and remember that"
                " a distance can be 0."
            )
        return weights
