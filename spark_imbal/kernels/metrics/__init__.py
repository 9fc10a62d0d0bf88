"""Metrics, curves, intervals and calibration."""
