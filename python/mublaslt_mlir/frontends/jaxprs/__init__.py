"""From jaxprs to compiled regions. Importing these needs jax."""
