"""The samplers. Private: import from spark_imbal."""
