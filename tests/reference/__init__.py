"""PyTorch's own CUDA code on a driver that does nothing, and programs to compare ghostgpu with it."""
