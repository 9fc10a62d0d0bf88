"""Reading a job's input and writing its output. Private: import from spark_imbal."""
