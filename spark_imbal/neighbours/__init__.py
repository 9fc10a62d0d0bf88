"""The distributed neighbour search, and the rows made from it. Private: import from spark_imbal."""
