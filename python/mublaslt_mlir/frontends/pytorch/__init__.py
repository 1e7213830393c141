"""From the graphs of `torch.compile` to compiled regions. Importing these needs torch."""
