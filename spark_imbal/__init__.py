"""Imbalanced learning for Apache Spark. The names here are the public ones; every module is private."""

from spark_imbal.core.costs import Costs
from spark_imbal.core.errors import ImbalError
from spark_imbal.cost.boosting import AdaBoostClassifier, AdaCostClassifier
from spark_imbal.cost.minimum_risk import MinimumRisk
from spark_imbal.cost.tree import CostSensitiveTreeClassifier
from spark_imbal.cost.weighter import ClassWeighter
from spark_imbal.ensemble.cascades import BalanceCascadeClassifier, SelfPacedEnsembleClassifier
from spark_imbal.ensemble.independent import BalancedRandomForestClassifier, EasyEnsembleClassifier
from spark_imbal.ensemble.rus_boost import RUSBoostClassifier
from spark_imbal.evaluation.evaluate import ImbalancedEvaluator, evaluate
from spark_imbal.evaluation.result import Evaluation
from spark_imbal.evaluation.segments import evaluate_by
from spark_imbal.sampling.adasyn import ADASYN
from spark_imbal.sampling.borderline import BorderlineSMOTE
from spark_imbal.sampling.combined import SMOTEENN, SMOTETomek
from spark_imbal.sampling.enn import EditedNearestNeighbours
from spark_imbal.sampling.near_miss import NearMiss
from spark_imbal.sampling.random import RandomOverSampler, RandomUnderSampler
from spark_imbal.sampling.smote import SMOTE
from spark_imbal.sampling.tomek import TomekLinks
from spark_imbal.selection.calibrator import Calibrator
from spark_imbal.selection.compare import compare
from spark_imbal.selection.pipeline import Pipeline
from spark_imbal.selection.splits import stratified_folds, stratified_split
from spark_imbal.selection.tuner import ThresholdTuner

__version__ = "0.1.0"
__all__ = [
    "ADASYN",
    "AdaBoostClassifier",
    "AdaCostClassifier",
    "BalanceCascadeClassifier",
    "BalancedRandomForestClassifier",
    "BorderlineSMOTE",
    "Calibrator",
    "ClassWeighter",
    "CostSensitiveTreeClassifier",
    "Costs",
    "EasyEnsembleClassifier",
    "EditedNearestNeighbours",
    "Evaluation",
    "ImbalError",
    "ImbalancedEvaluator",
    "MinimumRisk",
    "NearMiss",
    "Pipeline",
    "RUSBoostClassifier",
    "RandomOverSampler",
    "RandomUnderSampler",
    "SMOTE",
    "SMOTEENN",
    "SMOTETomek",
    "SelfPacedEnsembleClassifier",
    "ThresholdTuner",
    "TomekLinks",
    "compare",
    "evaluate",
    "evaluate_by",
    "stratified_folds",
    "stratified_split",
]
