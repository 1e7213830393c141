"""Every pass and pipeline, and the table of what each target can do."""
