"""The passes that go from one dialect to another."""
