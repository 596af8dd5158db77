"""Front ends other than the command line."""
