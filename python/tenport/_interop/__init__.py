"""One file a framework: its tensors in and out."""
