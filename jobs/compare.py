"""spark-submit jobs/compare.py --config conf/compare.toml"""

import sys

from spark_imbal.cli.app import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
