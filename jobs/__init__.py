"""Entry points for `ray job submit`. Each takes the arguments of the `raysys` command of its name."""
