"""The passes that turn undefined behaviour into an error."""
