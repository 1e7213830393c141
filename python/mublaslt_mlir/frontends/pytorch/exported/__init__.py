"""A whole model from `torch.export`, as one function with its weights for arguments."""
