"""ray job submit --runtime-env jobs/runtime_env.yaml -- python -m jobs.predict ARGUMENTS"""

import sys

from raysys.cli.main import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
