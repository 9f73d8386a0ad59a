# For nodes that have only Python 3.14 and Ray. Each installs the pinned dependencies before its first task.
working_dir: .
excludes: [/benchmarks, /docs, /tests]
pip: constraints.txt
config:
  setup_timeout_seconds: 1800
env_vars:
  PYTHONUNBUFFERED: "1"
