"""The passes that turn ops into calls of the runtime."""
