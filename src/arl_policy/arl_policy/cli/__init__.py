"""The `arl` command: `main`, and a module for each subcommand."""
