"""Pipelines, splits and comparison. Private: import from spark_imbal."""
