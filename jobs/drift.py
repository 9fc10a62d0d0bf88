"""spark-submit jobs/drift.py --config conf/drift.toml"""

import sys

from spark_imbal.cli.app import main

if __name__ == "__main__":
    main(["drift", *sys.argv[1:]])
