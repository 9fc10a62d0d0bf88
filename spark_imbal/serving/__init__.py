"""Scoring without Spark. Private: import from spark_imbal."""
