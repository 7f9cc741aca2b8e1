"""The dtypes in which PyTorch multiplies matrices quickly."""

from functools import cache

import torch
from torch import Tensor


def choose_product_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """A CPU without bfloat16 instructions multiplies float32 4 to 35 times faster (on Zen 3)."""
    is_emulated = device.type == "cpu" and dtype.itemsize == 2 and not _has_cpu_instructions(dtype)
    return torch.float32 if is_emulated else dtype


@cache
def _has_cpu_instructions(dtype: torch.dtype) -> bool:
    if dtype == torch.float16:
        return torch.cpu._is_amx_fp16_supported()
    if torch.cpu._is_avx512_supported():  # Here oneDNN also reports an emulation as support.
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # type: ignore[no-any-return]


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """`total += left @ right`, where `total` may be float32 beside 16-bit operands."""
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    elif total.is_cuda:
        torch.addmm(total, left, right, out_dtype=total.dtype, out=total)
    else:  # The CPU has no product with a wider result.
        total += torch.mm(left, right, out=left.new_empty(total.shape))
