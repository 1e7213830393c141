"""What every pass needs to read and build IR."""
