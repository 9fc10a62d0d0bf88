"""spark-submit jobs/train.py --config conf/train.toml"""

import sys

from spark_imbal.cli.app import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
