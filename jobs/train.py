"""ray job submit --runtime-env jobs/runtime_env.yaml -- python -m jobs.train ARGUMENTS"""

import sys

from raysys.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
