"""The only code that moves data between tasks. Private: import from spark_imbal."""
