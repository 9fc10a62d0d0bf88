"""Balanced ensembles and boosting. Private: import from spark_imbal."""
