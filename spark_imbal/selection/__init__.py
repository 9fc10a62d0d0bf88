"""Pipelines, splits, calibration, thresholds and comparison. Private: import from spark_imbal."""
