"""The passes that stay within the dialects that they are given."""
