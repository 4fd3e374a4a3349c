"""The `mde` command. Each module gives one subcommand its `add_arguments` and `run`."""
