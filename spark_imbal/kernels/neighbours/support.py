"""Support vectors of a table of any size, from a machine that is fitted on a sample."""

import numpy as np

from spark_imbal.kernels.blocks import by_value

_DECISIONS_AT_ONCE = 2**22


class SupportVectors:
    """A row of the sample is one if the machine says so. Any other is one if it lies inside a margin of its class."""

    def __init__(self, rows: np.ndarray, classes: np.ndarray, keys: np.ndarray, weights: np.ndarray, centre: bool):
        from sklearn.svm import SVC

        # The kernel's width comes from the variance of all values, which one column far from zero would swamp.
        self.origin = rows.mean(axis=0) if centre else np.zeros(rows.shape[1])
        self.machine = SVC(decision_function_shape="ovo")
        self.machine.fit(rows - self.origin, classes, sample_weight=weights / weights.mean())
        self.sampled = keys
        self.supporting = keys[self.machine.support_]

    def __call__(self, rows: np.ndarray, classes: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Which of these rows are support vectors."""
        found = np.isin(keys, self.supporting)
        others = np.flatnonzero(~np.isin(keys, self.sampled))
        # There is a decision for each pair of classes. It favours the first, unless there are only two classes.
        sides = np.triu_indices(len(self.machine.classes_), 1)
        if len(self.machine.classes_) == 2:
            sides = sides[::-1]
        first, second = (self.machine.classes_[side] for side in sides)
        step = _DECISIONS_AT_ONCE // len(first) + 1
        margin = 1 + self.machine.tol
        for start in range(0, len(others), step):
            part = others[start : start + step]
            decisions = self.machine.decision_function(rows[part] - self.origin).reshape(len(part), -1)
            inside_first = (classes[part, None] == first) & (decisions <= margin)
            inside_second = (classes[part, None] == second) & (decisions >= -margin)
            found[part] = (inside_first | inside_second).any(axis=1)
        return found


def cap_sample(classes: np.ndarray, weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """About ``most`` rows of a weighted sample in a fair order, some of every class, and what each stands for."""
    sizes = np.bincount(classes, weights)
    fewest = max(most / 10 / len(sizes), 2)  # A tenth of the rows is shared evenly, so that a rare class is seen.
    wanted = np.maximum(sizes / sizes.sum() * most, fewest)
    chosen = np.concatenate([rows[: int(np.ceil(wanted[index]))] for index, rows in by_value(classes)])
    return chosen, (sizes / np.maximum(np.bincount(classes[chosen]), 1))[classes[chosen]]
