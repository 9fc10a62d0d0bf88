"""Params, errors, schemas, class targets and saving. Private: import from spark_imbal."""
