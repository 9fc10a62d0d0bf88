"""Metrics, curves and the report. Private: import from spark_imbal."""
