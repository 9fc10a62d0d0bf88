"""The classifiers and their fitted models. Private: import from spark_imbal."""
