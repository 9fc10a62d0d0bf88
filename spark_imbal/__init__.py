"""Imbalanced learning for Apache Spark. The names here are the public ones; every module is private."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported when it is first used, so that a service that only scores needs no PySpark.
_MODULES = {
    "AdaBoostClassifier": "classifiers.boosting",
    "AdaCostClassifier": "classifiers.boosting",
    "BalanceCascadeClassifier": "classifiers.cascades",
    "SelfPacedEnsembleClassifier": "classifiers.cascades",
    "CostSensitiveTreeClassifier": "classifiers.cost_tree",
    "TreeModel": "classifiers.cost_tree",
    "BalancedRandomForestClassifier": "classifiers.independent",
    "EasyEnsembleClassifier": "classifiers.independent",
    "ClassifierModel": "classifiers.model",
    "RareEventClassifier": "classifiers.rare_event",
    "RareEventModel": "classifiers.rare_event",
    "RUSBoostClassifier": "classifiers.rus_boost",
    "Costs": "core.costs",
    "ImbalError": "core.errors",
    "Calibrator": "decisions.calibrator",
    "AlertBudget": "decisions.budget",
    "CalibratorModel": "decisions.calibrator",
    "MinimumRisk": "decisions.minimum_risk",
    "ThresholdTuner": "decisions.tuner",
    "ThresholdModel": "decisions.tuner",
    "ClassWeighter": "decisions.weighter",
    "ImbalancedEvaluator": "evaluation.evaluate",
    "drift": "evaluation.drift",
    "explain": "evaluation.explain",
    "evaluate": "evaluation.evaluate",
    "Evaluation": "evaluation.result",
    "Audit": "evaluation.audit",
    "audit": "evaluation.audit",
    "evaluate_by": "evaluation.segments",
    "ADASYN": "sampling.adasyn",
    "BorderlineSMOTE": "sampling.borderline",
    "SMOTEENN": "sampling.combined",
    "SMOTETomek": "sampling.combined",
    "EditedNearestNeighbours": "sampling.enn",
    "NearMiss": "sampling.near_miss",
    "RandomOverSampler": "sampling.random",
    "RandomUnderSampler": "sampling.random",
    "Cleaner": "sampling.shapes",
    "Synthesiser": "sampling.shapes",
    "SMOTE": "sampling.smote",
    "TomekLinks": "sampling.tomek",
    "Predictor": "serving.predictor",
    "compare": "workflow.compare",
    "Comparison": "workflow.comparison",
    "Pipeline": "workflow.pipeline",
    "stratified_folds": "workflow.splits",
    "stratified_split": "workflow.splits",
    "time_split": "workflow.splits",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
