"""A module a command: `configure(parser)` adds its options, and `run(args)` returns an Answer."""
