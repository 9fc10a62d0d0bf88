"""Costs, and the stages that use them. Private: import from spark_imbal."""
