"""What changes while PyTorch traces a graph."""
