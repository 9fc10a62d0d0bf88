"""spark-submit jobs/evaluate.py --config conf/evaluate.toml"""

import sys

from spark_imbal.cli.app import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
