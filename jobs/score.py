"""spark-submit jobs/score.py --config conf/score.toml"""

import sys

from spark_imbal.cli.app import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
