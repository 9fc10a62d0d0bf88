"""The command line. Private: import from spark_imbal."""
