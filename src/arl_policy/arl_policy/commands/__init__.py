"""The subcommands of `arl`. Each module has `add_arguments(parser)` and `main(given)`."""
