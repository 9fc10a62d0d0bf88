"""Numeric routines that know nothing of Spark. Private: import from spark_imbal."""
