"""Two gloo processes must match one."""

import copy
import functools
import itertools

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import tilewise
import tilewise.torch as tt
from optimizer_support import AdaBelief
from support import make_checkpoint, take_step
from tilewise.torch import Ftrl
from torch_formulas import FORMULAS, compute_with_gradients, make_inputs, rms_norm

HYPERPARAMETERS = {"lr": 0.2, "l1": 0.02}
OPTIMIZERS = [
    functools.partial(Ftrl, **HYPERPARAMETERS),
    functools.partial(tt.AdamW, lr=0.01, max_grad_norm=0.1),
    functools.partial(tt.NAdam, lr=0.01),
    functools.partial(tt.Adagrad, initial_accumulator_value=0.1),
    tt.RowwiseAdagrad,
    AdaBelief,
]


def train(model, optimizer, batches):
    for rows in batches:
        optimizer.zero_grad()
        (model(rows) - 1).square().mean().backward()
        optimizer.step()


def check_data_parallel(rank, mesh, directory):
    for build_optimizer in OPTIMIZERS:
        reference = nn.Sequential(nn.Embedding(30, 4, sparse=True), nn.Linear(4, 3))
        distributed = nn.parallel.DistributedDataParallel(copy.deepcopy(reference))
        batches = torch.randint(30, (5, 2, 8))
        train(reference, build_optimizer(reference.parameters()), batches)
        train(distributed, build_optimizer(distributed.parameters()), batches[:, rank])
        assert_close(distributed.module.state_dict(), reference.state_dict())


def check_mismatched_gradient_placements(rank, mesh, directory):
    for placement in (Replicate(), Shard(0), Shard(1)):
        reference = nn.Parameter(torch.randn(5, 1))
        distributed = nn.Parameter(distribute_tensor(reference.detach().clone(), mesh, [placement]))
        optimizers = Ftrl([reference], **HYPERPARAMETERS), Ftrl([distributed], **HYPERPARAMETERS)
        for grad_placement in (Partial(), Replicate(), Shard(0), Shard(1)):
            parts = torch.randn(2, 5, 1)
            grad = DTensor.from_local(parts[rank], mesh, [Partial()])
            take_step(optimizers[0], parts.sum(0))
            take_step(optimizers[1], grad.redistribute(mesh, [grad_placement]))
            for optimizer in optimizers:
                optimizer.param_groups[0]["l1"] *= 2
            reference.detach().clamp_(-1, 1)
            distributed.detach().clamp_(-1, 1)
        assert torch.equal(distributed.full_tensor(), reference)


def check_fully_sharded_resume(rank, mesh, directory):
    for index, build_optimizer in enumerate(OPTIMIZERS):
        resume_fully_sharded(build_optimizer, rank, mesh, directory / str(index))


def resume_fully_sharded(build_optimizer, rank, mesh, directory):
    def build_sharded(model):
        return fully_shard(model, mesh=mesh), build_optimizer(model.parameters())

    # Rank 1's shards of the last layer are empty.
    reference = nn.Sequential(nn.Embedding(31, 4), nn.Linear(4, 3), nn.Linear(3, 1))
    first, second = build_sharded(copy.deepcopy(reference)), build_sharded(copy.deepcopy(reference))
    batches = torch.randint(31, (6, 2, 8))
    train(reference, build_optimizer(reference.parameters()), batches)
    train(*first, batches[:3, rank])
    dcp.save(make_checkpoint(get_state_dict(*first)), checkpoint_id=directory)
    state = make_checkpoint(get_state_dict(*second))
    dcp.load(state, checkpoint_id=directory)
    set_state_dict(*second, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    train(*second, batches[3:, rank])
    assert_close([p.full_tensor() for p in second[0].parameters()], list(reference.parameters()))


def check_replicas_stay_equal_in_bfloat16(rank, mesh, directory):
    model = nn.Sequential(nn.Embedding(30, 4), nn.Linear(4, 3)).bfloat16()
    initial = model[0].weight.detach().clone()
    distributed = nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(rank)
    train(distributed, tt.AdamW(model.parameters(), max_grad_norm=0.1), torch.randint(30, (5, 8)))
    replicas = DTensor.from_local(model[0].weight.detach()[None], mesh, [Shard(0)]).full_tensor()
    assert torch.equal(*replicas)
    assert not torch.equal(replicas[0], initial)


def check_clipping_counts_each_element_once(rank, mesh, directory):
    placements = [Shard(0), Shard(1), Replicate(), None]  # Rank 1's shard of the second is empty.
    expected = [nn.Parameter(torch.randn(5, 1)) for _ in placements]
    params = [
        nn.Parameter(
            distribute_tensor(p.data.clone(), mesh, [placement]) if placement else p.data.clone()
        )
        for p, placement in zip(expected, placements, strict=True)
    ]

    def set_gradients():
        for param, full, placement in zip(params, expected, placements, strict=True):
            parts = torch.randn(2, 5, 1)
            full.grad, partial = parts.sum(0), DTensor.from_local(parts[rank], mesh, [Partial()])
            param.grad = partial if placement else parts.sum(0)

    def gather(tensors):
        return [t.full_tensor() if isinstance(t, DTensor) else t for t in tensors]

    for norm_type in (2, 1, 0, torch.inf, -torch.inf):
        set_gradients()
        norm = tt.clip_grad_norm_(params, 0.01, norm_type)
        assert_close(norm.full_tensor(), nn.utils.clip_grad_norm_(expected, 0.01, norm_type))
        assert_close(gather(p.grad for p in params), [p.grad for p in expected])
    set_gradients()
    tt.SGD(params, lr=1, max_grad_norm=1).step()
    nn.utils.clip_grad_norm_(expected, 1)
    torch.optim.SGD(expected, lr=1).step()
    assert_close(gather(params), expected)
    with pytest.raises(ValueError, match="only along dimension 0"):
        tt.RowwiseAdagrad(params).step()


def check_differentiable_operators(rank, mesh, directory):
    x = distribute_tensor(torch.tensor([0.0, 1.0]), mesh, [Shard(0)])
    with pytest.raises(TypeError, match=r"x is a .*DTensor.*to_local"):
        tilewise.softshrink(x)
    with torch.inference_mode():
        assert tt.softshrink(x).full_tensor().tolist() == [0, 0.5]

    def model(x, y, exponent):
        return tt.asinh_grad(tt.pows(x, exponent), tt.softshrink(y, exponent / 4))

    placements = [Partial(), Replicate(), Shard(0), Shard(1)]
    for *input_placements, exponent in itertools.product(placements, placements, (2, 1.5)):
        parts = torch.rand(2, 2, 5, 3)
        full_tensors = [part.sum(0).requires_grad_() for part in parts]
        sharded = [
            DTensor.from_local(part[rank], mesh, [Partial()]).redistribute(mesh, [placement])
            for part, placement in zip(parts, input_placements, strict=True)
        ]
        actual = model(*(tensor.requires_grad_() for tensor in sharded), exponent)
        expected = model(*full_tensors, exponent)
        assert_close(actual.full_tensor(), expected)
        gradients = torch.autograd.grad(actual.sum(), sharded)
        assert_close(
            [g.full_tensor() for g in gradients], torch.autograd.grad(expected.sum(), full_tensors)
        )
    assert tt.pows(x, 2).placements == x.placements


def check_fused_functions(rank, mesh, directory):
    def distribute(x, placement):
        return distribute_tensor(x.detach(), mesh, [placement]).requires_grad_()

    x, weight = make_inputs(5, 4)
    placements = itertools.product([Replicate(), Shard(0), Shard(1)], [Replicate(), Shard(0)])
    for (x_placement, weight_placement), formula in itertools.product(placements, FORMULAS):
        inputs = distribute(x, x_placement), distribute(weight, weight_placement)
        actual = compute_with_gradients(tilewise.fuse(formula), *inputs)
        assert_close(
            tree_map(DTensor.full_tensor, actual), compute_with_gradients(formula, x, weight)
        )
    inputs = distribute(x, Shard(0)), distribute(weight, Replicate())
    fused = tilewise.fuse(rms_norm)
    for function in (fused, torch.compile(fused, backend="aot_eager", fullgraph=True)):
        for eps in (0.5, 0.25):
            result, gradients = compute_with_gradients(function, *inputs, eps)
            assert_close(result.full_tensor(), rms_norm(x, weight, eps))
            assert [y.placements[0] for y in (result, *gradients)] == [
                Shard(0),
                Shard(0),
                Partial(),
            ]


def check_catalogue_functions(rank, mesh, directory):
    def compute_loss(functional, x, weight, labels):
        hidden = functional.silu(functional.layer_norm(x, [4], weight), inplace=True)
        return functional.cross_entropy(functional.log_softmax(hidden, 0), labels)

    x, weight, labels = torch.randn(5, 4, requires_grad=True), torch.randn(4), torch.arange(5) % 4
    expected = compute_loss(nn.functional, x, weight, labels)
    (expected_gradient,) = torch.autograd.grad(expected, x)
    others = distribute_tensor(weight, mesh), distribute_tensor(labels, mesh, [Shard(0)])
    for placement in (Replicate(), Shard(0), Shard(1)):
        distributed = distribute_tensor(x.detach(), mesh, [placement]).requires_grad_()
        actual = compute_loss(tt, distributed, *others)
        assert_close(actual.full_tensor(), expected)
        assert_close(torch.autograd.grad(actual, distributed)[0].full_tensor(), expected_gradient)


def check_halved_axes_are_gathered(rank, mesh, directory):
    x = make_inputs(6, 8)[0]
    for dim in (0, 1):
        sharded = distribute_tensor(x.detach(), mesh, [Shard(dim)]).requires_grad_()
        actual = compute_with_gradients(tt.glu, sharded)
        assert_close(
            tree_map(DTensor.full_tensor, actual), compute_with_gradients(torch.nn.GLU(), x)
        )


def run_worker(rank, directory):
    store = dist.FileStore(str(directory / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for check in (
        check_data_parallel,
        check_mismatched_gradient_placements,
        check_fully_sharded_resume,
        check_replicas_stay_equal_in_bfloat16,
        check_clipping_counts_each_element_once,
        check_differentiable_operators,
        check_fused_functions,
        check_catalogue_functions,
        check_halved_axes_are_gathered,
    ):
        torch.manual_seed(0)
        check(rank, mesh, directory / check.__name__)
    dist.barrier()
    dist.destroy_process_group()


def test_two_processes_match_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_worker, (tmp_path,), nprocs=2)
