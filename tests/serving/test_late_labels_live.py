"""A store gives the same columns whether or not its old events have expired."""

import math

import pytest
from stores import make_history, start_store

from spark_imbal.core.limits import LIMITS


def pay(id, time, card=1, fraud=None, known_at=None):
    return {"id": id, "time": time, "card": card, "terminal": "a", "amount": 1.0, "fraud": fraud, "known_at": known_at}


@pytest.mark.parametrize("span", [30.0, math.inf])
def test_a_label_that_is_later_than_any_in_training_does_not_bring_back_an_expired_one(tmp_path, span):
    history = make_history(labelDelay=None, labelTimeCol="known_at", lag=2.0)
    predictor = start_store(str(tmp_path / "history.db"), [history], span)
    others = [pay(time, time, card=2) for time in range(12, 100, 4)]
    with LIMITS.changed(store_round=2):
        for event in [pay(0, 0), pay(1, 10, fraud=1, known_at=11), *others, pay(0, 0, fraud=1, known_at=100)]:
            predictor.observe(event)
    found = predictor.predict(pay(None, 101))
    assert found["card_since_positive_15"].item() == 101
    if span == math.inf:
        assert found["card_since_positive"].item() == 91
