"""spark-submit jobs/resample.py --config conf/resample.toml"""

import sys

from spark_imbal.cli.app import main

if __name__ == "__main__":
    main(["resample", *sys.argv[1:]])
