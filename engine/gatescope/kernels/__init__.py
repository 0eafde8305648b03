"""The compiled code: float and integer cells, and pooling. The guide is docs/kernels.md."""
