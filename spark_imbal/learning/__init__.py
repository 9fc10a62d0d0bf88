"""What every classifier shares: reading features, and the fitted model. Private: import from spark_imbal."""
