"""From scores to decisions: costs, weights, calibration and thresholds. Private: import from spark_imbal."""
