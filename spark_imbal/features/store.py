"""The public store. This module imports PySpark only to fill one, so a service can use it too."""

import os
from typing import Any

from spark_imbal.core.errors import ImbalError
from spark_imbal.serving.history.plan import HistoryPlan
from spark_imbal.serving.history.store import Store
from spark_imbal.serving.stages import flatten_stages, record_stages
from spark_imbal.serving.steps import plan_steps


class HistoryStore(Store):
    """Each entity's past, kept where a ``Predictor`` can read it and add to it, with no Spark.

    Parameters
    ----------
    address : str or path
        A SQLite file on this machine's own disk, or ``redis://user:password@host:port/0`` for many machines.
    timeout : float
        The seconds after which a store that is down or locked raises ``StoreError``.

    Examples
    --------
    >>> import tempfile
    >>> log = spark.range(5).selectExpr("id as step", "'a' as card")
    >>> model = si.History(entityCols=["card"], timeCol="step", windows=[3]).fit(log)
    >>> store = si.HistoryStore(f"{tempfile.mkdtemp()}/history.db")
    >>> store.fill(model, log)
    5
    >>> si.Predictor.of(model, history=store).predict({"step": 5, "card": "a"}).card_count_3.item()
    3
    """

    def fill(self, model: Any, events: Any, keep: Any = None) -> int:
        """Replace what the store holds with a log, at one stroke. A service may go on using it meanwhile.

        Events that were observed after the log's end, or while this runs, are kept.

        Parameters
        ----------
        model : Model or PipelineModel
            A fitted model with ``History``.
        events : DataFrame
            The log up to now, with its labels where they are known.
        keep : str, timedelta or number, optional
            How much older than the latest events a request may be, such as ``"30d"``. What only older requests need
            expires. With ``"all"`` nothing does. Default: as long as the history looks back, and at least 7 days.

        Returns
        -------
        int
            The number of the log's rows that it took.
        """
        from spark_imbal.features.filling import fill_store

        if isinstance(model, (str, os.PathLike)):
            raise ImbalError("Expected a fitted model, but got a path.", fix="Open it with PipelineModel.load first.")
        plan = HistoryPlan.find(plan_steps(record_stages(model)))
        if plan is None:
            raise ImbalError("The model has no History, so there is no past to store. Serve it without a store.")
        return fill_store(self, plan, list(flatten_stages(model))[: len(plan.before)], events, keep)
