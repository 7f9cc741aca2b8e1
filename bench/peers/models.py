"""The parameter shapes of real models, and random gradients for them."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

Shape = tuple[int, ...]

LOOKUP_COUNT = 100_000
# Eight categorical features of the Criteo data set, hashed into at most a million rows.
TABLE_ROW_COUNTS = (1_000_000, 1_000_000, 286_181, 142_572, 93_145, 14_992, 12_517, 5_683)


class Model(NamedTuple):
    dense_shapes: tuple[Shape, ...]
    table_shapes: tuple[Shape, ...] = ()  # These get sparse gradients.
    lookup_count: int = 0  # In one step, over all the tables.
    block_size: int = 1  # The period of the shapes, in tensors.

    def count_elements(self) -> int:
        return sum(map(math.prod, self.dense_shapes + self.table_shapes))


def make_transformer(size_divisor: int) -> Model:
    """distilgpt2, which has 82 million parameters in 76 tensors."""
    width = 768 // size_divisor
    embeddings = [(50_257 // size_divisor, width), (1024 // size_divisor, width)]
    norm: list[Shape] = [(width,), (width,)]
    attention = [(width, 3 * width), (3 * width,), (width, width), (width,)]
    feed_forward = [(width, 4 * width), (4 * width,), (4 * width, width), (width,)]
    block = norm + attention + norm + feed_forward
    return Model((*block * 6, *norm, *embeddings), block_size=len(block))


def make_click_model(width: int, size_divisor: int) -> Model:
    """DLRM: embedding tables, an MLP on 13 numeric features, and an MLP on the dot products."""
    product_count = math.comb(len(TABLE_ROW_COUNTS) + 1, 2)
    hidden_widths = (512 // size_divisor, 256 // size_divisor)
    layers = [
        *pairwise((13, *hidden_widths, 64, width)),
        *pairwise((width + product_count, *hidden_widths, 1)),
    ]
    return Model(
        tuple(shape for inputs, outputs in layers for shape in ((outputs, inputs), (outputs,))),
        tuple((row_count // size_divisor, width) for row_count in TABLE_ROW_COUNTS),
        LOOKUP_COUNT // size_divisor,
    )


def make_small_tensors(size_divisor: int) -> Model:
    """300 tensors like a transformer's biases and norms."""
    return Model(((768 // size_divisor,),) * 300, block_size=30)


def sample_sparse_gradient(shape: Shape, lookup_count: int, rng: np.random.Generator) -> Tensor:
    """Zipf-distributed rows, unsorted and repeated, as `Embedding(sparse=True)` produces them."""
    row_count, width = shape
    rows = torch.from_numpy(rng.permutation(row_count)[rng.zipf(1.1, lookup_count) % row_count])
    # A row's repeats are equal, so that no summation order changes the sign of their sum.
    distinct_rows, positions = rows.unique(return_inverse=True)
    values = torch.randn(len(distinct_rows), width)[positions]
    return torch.sparse_coo_tensor(rows[None], values, shape, check_invariants=True)


@lru_cache(maxsize=1)
def sample_gradients(model: Model, dtype: str) -> list[Tensor]:
    """Consecutive cases share the result, so it must not be modified."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    gradients = [torch.randn(shape) for shape in model.dense_shapes] + [
        sample_sparse_gradient(shape, model.lookup_count // len(model.table_shapes), rng)
        for shape in model.table_shapes
    ]
    return [gradient.to(getattr(torch, dtype)) for gradient in gradients]
