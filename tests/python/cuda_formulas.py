"""Fused functions that reach each kind of CUDA kernel, and NumPy arguments for them."""

import numpy as np

import tilewise as tw


@tw.fuse
def swiglu(x, gate):
    return x * gate * tw.sigmoid(gate)


@tw.fuse
def rms_norm(x, weight):
    return x * tw.rsqrt(tw.mean(x * x, axis=-1, keepdims=True) + 1e-6) * weight


@tw.fuse
def softmax(x):
    exponential = tw.exp(x - tw.max(x, axis=-1, keepdims=True))
    return exponential / tw.sum(exponential, axis=-1, keepdims=True)


@tw.fuse
def cross_entropy(logits, labels):
    selected = tw.sum(tw.where(tw.column_index(logits) == labels, logits, 0), axis=-1)
    return tw.mean(tw.logsumexp(logits, axis=-1) - selected)


@tw.fuse
def masked_mean_loss(x, mask, scale):
    return tw.mean(x * x * mask * scale)


def make_calls(row_count, row_length):
    """Maps a name to a function and its arguments."""
    rng = np.random.default_rng(0)
    x, gate = rng.standard_normal((2, row_count, row_length), np.float32)
    labels = rng.integers(row_length, size=(row_count, 1))
    return {
        "swiglu": (swiglu, (x, gate)),
        "rms_norm": (rms_norm, (x, gate[0])),
        "rms_norm_float64": (rms_norm, (x.astype(np.float64), gate[0])),
        "softmax": (softmax, (x,)),
        "cross_entropy": (cross_entropy, (x, labels)),
        "masked_mean_loss": (masked_mean_loss, (x, gate > 0, np.array(0.5, np.float32))),
    }


def make_catalogue_calls(dtype):
    """Each entry is an operator, its arguments and its keywords. Together they use every operation
    that only the catalogue has."""
    rng = np.random.default_rng(0)
    x, cos, sin = rng.uniform(-3, 3, (3, 6, 64)).astype(dtype)
    return {
        "gelu": (tw.gelu, [x], {}),
        "geglu": (tw.geglu, [x, cos], {"approximate": "tanh"}),
        "layer_norm": (tw.layer_norm, [x, 64, cos[0], sin[0]], {}),
        "cross_entropy": (tw.cross_entropy, [x, np.array([3, 0, -100, 63, 7, 7])], {}),
        "apply_rotary": (tw.apply_rotary, [x, cos[0], sin[0]], {}),
        "dropout": (tw.dropout, [x], {"seed": 5}),
    }
