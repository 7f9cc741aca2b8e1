"""The optimizers, which `tilewise.torch` exports too. Pickles name the module of each class."""

from tilewise.torch._ftrl import Ftrl
from tilewise.torch.optim._clipping import clip_grad_norm_
from tilewise.torch.optim._optimizer import FusedOptimizer
from tilewise.torch.optim.adagrad import Adagrad, ProximalAdagrad, RowwiseAdagrad
from tilewise.torch.optim.adam import Adam, Adamax, AdamW, RAdam, SparseAdam
from tilewise.torch.optim.nadam import NAdam
from tilewise.torch.optim.rmsprop import Adadelta, RMSprop
from tilewise.torch.optim.sgd import SGD, Lion

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "FusedOptimizer",
    "Lion",
    "NAdam",
    "ProximalAdagrad",
    "RAdam",
    "RMSprop",
    "RowwiseAdagrad",
    "SparseAdam",
    "clip_grad_norm_",
]
