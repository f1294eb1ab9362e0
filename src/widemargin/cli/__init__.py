"""The `widemargin` command: each subcommand parses, calls and prints."""
