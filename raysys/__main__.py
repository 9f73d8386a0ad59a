"""`python -m raysys` is the `raysys` command."""

from raysys.cli.main import main

main()
