"""The library's messages name Params. On the command line, they name the flags that set them."""

import re
import shlex

from spark_imbal.cli.settings import flag
from spark_imbal.core.labels import SKIP_ADVICE
from spark_imbal.core.schema import quoted
from spark_imbal.io.options import Job

_KEYS = {
    "labelCol": "label",
    "positiveLabel": "positive",
    "inputCols": "features",
    "idCol": "id",
    "groupCol": "group",
    "timeCol": "time",
    "perCols": "per",
    "valueCol": "value",
    "amountCol": "amount",
    "numFolds": "folds",
    "scoreCol": "score_col",
    "predictionCol": "prediction_col",
    "weightCol": "weight_col",
}
_PHRASES = {
    "such as costs=Costs(falsePositive=1, falseNegative=10)": "such as --cost-fp 1 --cost-fn 10",
    "trusted=True (--trusted on the command line)": "--trusted",
    "reference (--reference on the command line)": "--reference",
    "RareEventClassifier (--method rare-event)": "--method rare-event",
    "Use MinimumRisk with Costs.matrix": "More classes need a cost matrix, which only Python can give",
    "Use Costs.matrix": "More classes need a cost matrix, which only Python can give",
    "In a Pipeline, raise holdout": "Raise the held-out share, as in --set holdout=0.4",
}
_QUOTED_OR_NAME = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\w+""")
_SET = re.compile(r"\b(?:[Ss]et|Use) (knn|alphaRule|k|m|\w+Col)\b(?:='(\w+)')?")


def for_job(message: str, job: Job | None) -> str:
    if job is None:
        return message
    fields = type(job).model_fields
    if label := getattr(job, "label", None):
        condition = shlex.quote(f"{quoted(label)} is not null")
        message = message.replace(SKIP_ADVICE, f"Leave them out with --where {condition}.")
    for phrase, advice in _PHRASES.items():
        message = message.replace(phrase, advice)
    flags = {param: flag(key) for param, key in _KEYS.items() if key in fields}
    message = _QUOTED_OR_NAME.sub(lambda word: flags.get(word[0], word[0]), message)
    if "set" in fields and (advised := _SET.search(message)):
        message += f" The flag for that is --set {advised[1]}={advised[2] or 'VALUE'}."
    return message
