"""The passes that make one call of several products."""
