"""What `mublaslt-doctor --full` adds: sample programs, their times, and one file to send."""
