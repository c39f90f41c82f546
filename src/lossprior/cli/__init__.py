"""The command line and its file reading."""
