"""A message's advice can be followed from the command line."""

import pytest

from spark_imbal.cli.advice import for_job
from spark_imbal.cli.settings import Evaluate, Resample, Train
from spark_imbal.core.labels import SKIP_ADVICE

PLACES = {"input": "in", "output": "out", "label": "is fraud"}


@pytest.mark.parametrize(
    ("job", "message", "expected"),
    [
        (Train, SKIP_ADVICE, "Leave them out with --where '`is fraud` is not null'."),
        (Train, "positiveLabel names 'idCol'. Set positiveLabel.", "--positive names 'idCol'. Set --positive."),
        (Evaluate, "The model's output needs a scoreCol.", "The model's output needs a --score-col."),
        (
            Train,
            "Rename it, or set scoreCol to another.",
            "Rename it, or set scoreCol to another. The flag for that is --set scoreCol=VALUE.",
        ),
        (Resample, "Set knn='approximate'.", "Set knn='approximate'. The flag for that is --set knn=approximate."),
    ],
)
def test_params_become_flags_and_the_users_own_words_stay(job, message, expected):
    assert for_job(message, job(**PLACES)) == expected
