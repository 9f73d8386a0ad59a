# For nodes that have the dependencies, as those of cluster.yaml and the Dockerfile do. The code is this checkout's.
working_dir: .
excludes: [/benchmarks, /docs, /tests]
env_vars:
  PYTHONUNBUFFERED: "1"
