"""The passes that decide where data lies."""
