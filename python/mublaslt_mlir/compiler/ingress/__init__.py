"""Other compilers' dialects, each lowered to linalg by its own project's passes."""
