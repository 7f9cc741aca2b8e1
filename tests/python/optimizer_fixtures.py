"""A state_dict of each built-in optimizer, with the weights that the same release resumed to.

`python optimizer_fixtures.py FILE` writes them with the installed release. Run it once for a new
format, and never regenerate an earlier file. ftrl_fixtures.py writes Ftrl's.
"""

import copy
import itertools
import sys

import torch

from optimizer_support import OPTIONS, build_optimizer, make_parameters, train

NAMES = [name for name in OPTIONS if name != "AdaBelief"]
DTYPES = ["float32", "bfloat16"]
STEPS_BEFORE_SAVE = range(4)
STEPS_AFTER_SAVE = range(4, 8)


def write_fixtures(path):
    fixtures = {}
    for name, dtype in itertools.product(NAMES, DTYPES):
        params = make_parameters(getattr(torch, dtype), [(4, 3)])
        optimizer = build_optimizer(name, params, seed=7, max_grad_norm=2.0)
        train(optimizer, STEPS_BEFORE_SAVE)
        saved = copy.deepcopy({"weights": params[0].data, "optimizer": optimizer.state_dict()})
        train(optimizer, STEPS_AFTER_SAVE)
        fixtures[name, dtype] = saved | {"resumed": params[0].data}
    with open(path, "xb") as file:
        torch.save(fixtures, file)


if __name__ == "__main__":
    write_fixtures(sys.argv[1])
