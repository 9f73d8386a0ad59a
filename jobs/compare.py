"""ray job submit --runtime-env jobs/runtime_env.yaml -- python -m jobs.compare ARGUMENTS"""

import sys

from raysys.cli.main import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
