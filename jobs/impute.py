"""ray job submit --runtime-env jobs/runtime_env.yaml -- python -m jobs.impute ARGUMENTS"""

import sys

from raysys.cli.main import main

if __name__ == "__main__":
    main(["impute", *sys.argv[1:]])
