"""What a target can do, and how to call it."""
