"""Speed, accuracy and scale, measured beside other tools. Run ``python -m benchmarks --help``."""
