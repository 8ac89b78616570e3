"""torch.distributed for CUDA tensors, on PyTorch's own Gloo.

nccl.py stands in for the back end and serves the c10d operators. plans.py says what each of them
moves, groups.py does that with the other ranks, and transfers.py ties it to the core's streams.
"""
