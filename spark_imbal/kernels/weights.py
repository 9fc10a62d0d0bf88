"""Row weights where a method counts rows, as smoothing does."""

_MOST_ROWS_IN_THE_MEAN = 4


def weight_of_a_row(lightest: float, mean: float) -> float:
    """The lightest row counts as one, so that small whole weights are repeated rows at any scale.

    One very light row must not turn the others into thousands, which would switch the smoothing off.
    """
    return max(lightest, mean / _MOST_ROWS_IN_THE_MEAN)
