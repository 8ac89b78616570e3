"""What the scripts over op_db share."""

import re

import torch

# The null driver computes nothing, and has no cuSOLVER or cuSPARSE. These need values, or one of those.
BEYOND_THE_REFERENCE = re.compile(
    r"linalg\.(?!vector_norm|cross|vecdot|vander|multi_dot|diagonal)|cholesky|lu|svd|qr|geqrf|ormqr|pinverse|logdet"
    r"|triangular_solve|pca_|sparse|to_sparse|matrix_exp|norm\.nuc|jiterator|unique|nonzero|argwhere|masked_select"
    r"|repeat_interleave|bincount|histc|mode|combinations|cov|corrcoef|quantile|nanquantile|_segment|item|equal"
    r"|allclose|istft|isin|prod$|index_(fill|put)|masked_(fill|scatter)"
    r"|nn\.functional\.(gaussian_nll_loss|one_hot)|masked\.median"
)


def upload(value, device="cuda"):
    if isinstance(value, torch.Tensor) and value.layout != torch.strided:
        return value.detach().to(device).requires_grad_(value.requires_grad)
    if isinstance(value, torch.Tensor):
        steps = value.stride()
        moved = torch.empty_strided(value.shape, steps, dtype=value.dtype, device=device)
        once = [n if step else min(n, 1) for n, step in zip(value.shape, steps, strict=True)]
        moved.as_strided(once, steps).copy_(value.detach().as_strided(once, steps))
        return moved.requires_grad_(value.requires_grad)
    return "cuda" if isinstance(value, str | torch.device) and str(value) == "cpu" else value
