"""From scores to decisions: costs, weights, calibration, thresholds and budgets. Private: import from spark_imbal."""
