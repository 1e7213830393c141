"""`mode="reduce-overhead"`: our regions and PyTorch's ops, replayed as one device graph."""
