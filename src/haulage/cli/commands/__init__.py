"""One thin module per subcommand. Each exports `command` and imports heavy modules inside it."""
