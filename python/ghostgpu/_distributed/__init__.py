"""torch.distributed for CUDA tensors, on PyTorch's own Gloo.

nccl.py stands in for the back end, operators.py serves the c10d operators, and process_groups.py
finds the group that a call is for. plans.py says what each operator moves, groups.py launches that as
one of transfers.py's transfers, and rounds.py carries it out with the other ranks.
"""
