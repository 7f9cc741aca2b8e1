"""Generates well-conditioned random formulas, as source that Tilewise and PyTorch both run."""

import random
from types import SimpleNamespace
from typing import NamedTuple

import torch

import tilewise

MAX_MAGNITUDE = 40
MAX_ELEMENT_COUNT = 40_000
MAX_RANK = 5
# Rounding errors must not move an inexact value across a discontinuity.
MIN_DISCONTINUITY_DISTANCE = 1e-3
MIN_ROUNDING_BOUNDARY_DISTANCE = 1e-5

EXTENTS = [0, 1, 1, *[2, 3, 3, 5, 8, 17] * 3, 70, 1030]
FLOATING_DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
OTHER_DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
SCALARS = ["0", "1", "2", "-1.25", "0.5", "0.3"]


class Operation(NamedTuple):
    template: str
    kinds: str  # For each operand: a is an array, s an array or a scalar, and m a mask.
    is_exact: bool = False  # Whether exact operands give an exact result.
    discontinuity: str = "1"  # It is 0 where the result or a derivative jumps.


ELEMENTWISE = [
    *(Operation(f"{{0}} {symbol} {{1}}", "as") for symbol in "+-*"),
    *(Operation(f"{{1}} {symbol} {{0}}", "as") for symbol in "+-*"),
    Operation("{1} / ({0} * {0} + 0.5)", "as"),
    Operation("-{0}", "a", True),
    Operation("abs({0})", "a", True, "{0}"),
    *(Operation(f"xp.{name}({{0}})", "a") for name in ("exp", "expm1", "tanh", "sigmoid")),
    *(Operation(f"xp.{name}({{0}})", "a") for name in ("erf", "erfc", "sin", "cos", "atan")),
    *(Operation(f"xp.{n}({{0}} * {{0}} + 0.5)", "a") for n in ("sqrt", "rsqrt", "log", "log1p")),
    *(Operation(f"({{0}} * {{0}} + 0.5) ** {p}", "a") for p in (-2, -1, -0.5, 0.5, 1.7)),
    *(Operation(f"{{0}} ** {exponent}", "a") for exponent in (0, 1, 2, 3, 4)),
    Operation("xp.pow({0} * {0} + 0.5, {1})", "aa"),
    Operation("1.5 ** {0}", "a"),
    Operation("xp.floor({0})", "a", True, "{0} - xp.round({0})"),
    Operation("xp.ceil({0})", "a", True, "{0} - xp.round({0})"),
    Operation("xp.round({0})", "a", True, "{0} - xp.floor({0}) - 0.5"),
    Operation("xp.sign({0})", "a", True, "{0}"),
    # PyTorch's second derivative is NaN at 0, and the sign of a computed 0 is unspecified.
    Operation("xp.copysign({0} + 1 / 64, {1} - 0.3)", "aa", False, "({0} + 1 / 64) * ({1} - 0.3)"),
    Operation("xp.minimum({0}, {1})", "as", True, "{0} - {1}"),
    Operation("xp.maximum({0}, {1})", "as", True, "{0} - {1}"),
    Operation("xp.clamp({0}, -0.5, 1)", "a", True, "({0} + 0.5) * ({0} - 1)"),
    Operation("xp.clamp({0}, {1}, {2})", "aaa", True, "({0} - {1}) * ({0} - {2}) * ({1} - {2})"),
    Operation("xp.detach({0})", "a", True),
]
MASKING = [
    *(
        Operation(f"{{0}} {symbol} {{1}}", "as", True, "{0} - {1}")
        for symbol in ("<", "<=", ">", ">=", "==", "!=")
    ),
    Operation("xp.isnan({0})", "a", True),
    Operation("xp.isfinite({0})", "a", True),
    Operation("{0} & {1}", "mm", True),
    Operation("{0} | {1}", "mm", True),
    Operation("~{0}", "m", True),
    *[Operation("xp.where({0}, {1}, {2})", "mas", True)] * 5,
    *[Operation("xp.where({0}, {2}, {1})", "mas", True)] * 5,
    *[Operation("xp.where({0} > 0, {1}, {2})", "aas", True, "{0}")] * 5,
]
CASTS = [
    Operation("xp.cast({0}, torch.float32)", "a", True),
    Operation("xp.cast({0}, torch.float64)", "a", True),
    *(
        Operation(f"xp.cast({{0}}, {dtype})", "a", True, f"is_rounding_stable({{0}}, {dtype})")
        for dtype in (torch.float16, torch.bfloat16)
    ),
]
SHAPE_OPERATIONS = [
    Operation("xp.column_index({0})", "a", True),
    *(Operation(f"{{0}}[{key}]", "a", True) for key in ("None", "..., None", ":, None")),
]
REDUCTIONS = [
    *(Operation(f"xp.{n}({{0}}, {{axis}}, {{keepdims}})", "a") for n in ("sum", "mean")),
    Operation("xp.logsumexp({0}, {axis}, {keepdims})", "a"),
    Operation("xp.max({0}, {axis}, {keepdims})", "a", True, "has_unique_max({0}, {axis})"),
]
ROW_OPERATIONS = [
    Operation("{0} - xp.mean({0}, -1, True)", "a"),
    Operation("{0} * xp.rsqrt(xp.mean({0} * {0}, -1, True) + 0.5)", "a"),
    Operation("xp.exp({0} - xp.logsumexp({0}, -1, True))", "a"),
    Operation("{0} - xp.max({0}, -1, True)", "a", False, "has_unique_max({0}, -1)"),
    Operation("{1} * xp.tanh(xp.sum({0}, -1, True))", "aa"),
]
CATEGORIES = [*[ELEMENTWISE] * 5, MASKING, MASKING, REDUCTIONS, REDUCTIONS, ROW_OPERATIONS]
CATEGORIES += [SHAPE_OPERATIONS, CASTS]


def make_reference_reduction(reduce):
    def reduction(x, axis, keepdims):
        return reduce(x, (tuple(range(x.ndim)) or 0) if axis is None else axis, keepdims)

    return reduction


def round_in_float64(x, dtype):
    """PyTorch's own cast would round the derivatives too."""
    return x.detach().to(dtype).double() - (x.detach() - x)


def is_rounding_stable(x, dtype):
    margin = MIN_ROUNDING_BOUNDARY_DISTANCE * (1 + abs(x))
    return (x - margin).to(dtype) == (x + margin).to(dtype)


def has_unique_max(x, axis):
    is_near_max = x > REFERENCE.max(x, axis, True) - MIN_DISCONTINUITY_DISTANCE
    return REFERENCE.sum(is_near_max, axis, True) == 1


def to_float64(value):
    return value.double() if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)


TILEWISE = SimpleNamespace(
    **vars(tilewise), cast=lambda x, dtype: x.to(dtype), to_number=lambda mask: mask
)
REFERENCE = SimpleNamespace(
    **{name: getattr(torch, name) for name in tilewise.__all__ if hasattr(torch, name)}
    | {
        "sum": make_reference_reduction(torch.sum),
        "mean": make_reference_reduction(torch.mean),
        "max": make_reference_reduction(torch.amax),
        "logsumexp": make_reference_reduction(torch.logsumexp),
        "minimum": lambda a, b: torch.minimum(a, to_float64(b)),
        "maximum": lambda a, b: torch.maximum(a, to_float64(b)),
        "column_index": lambda x: torch.arange(x.shape[-1]).double().expand(x.shape),
        "pow": torch.pow,
        "round": torch.round,
        "cast": round_in_float64,
        "to_number": to_float64,
    }
)

# Each gives the same shape with other strides.
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "every other element": lambda x: torch.stack([x, x], -1)[..., 1],
    "padded rows": lambda x: torch.cat([x, x], -1)[..., x.shape[-1] :],
    "expanded": lambda x: x[:1].expand(x.shape),
}


class RandomFormula:
    """`source` defines formula(v0, v1, ...), which returns a tuple."""

    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        shape = [rng.choice(EXTENTS) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]))]
        while torch.Size(shape).numel() > MAX_ELEMENT_COUNT:
            shape.pop(0)
        dtypes = rng.choice([[torch.float32], [torch.float64], FLOATING_DTYPES])
        generator = torch.Generator().manual_seed(seed)
        self.inputs = [self._sample_input(shape, rng.choice(dtypes), generator)]
        for _ in range(rng.randrange(4)):
            suffix = shape[rng.choice([0, 0, rng.randint(0, len(shape))]) :]
            input_shape = [1 if rng.random() < 0.2 else extent for extent in suffix]
            dtype = rng.choice(dtypes if rng.random() < 0.8 else OTHER_DTYPES)
            self.inputs.append(self._sample_input(input_shape, dtype, generator))
        self.layouts = [self._choose_layout(tensor) for tensor in self.inputs]

        reference_inputs = self.apply_layouts(map(self._widen, self.inputs))
        self._values = {f"v{i}": tensor for i, tensor in enumerate(reference_inputs)}
        self._exact_names = {*self._values, *SCALARS}
        self._lines = [f"def formula({', '.join(self._values)}):"]
        for _ in range(rng.randint(2, 16)):
            self._try_operation(rng.choice(rng.choice(CATEGORIES)))
        names = list(self._values)
        results = [names[-1], *rng.choices(names[len(names) // 2 :], k=rng.randrange(3))]
        self.source = "\n    ".join([*self._lines, f"return {', '.join(results)},"])

    def __str__(self):
        inputs = zip(self.inputs, self.layouts, strict=True)
        lines = (f"{x.dtype} {tuple(x.shape)} {layout}" for x, layout in inputs)
        return "\n".join([*lines, self.source])

    def apply_layouts(self, tensors):
        return [LAYOUTS[name](x) for name, x in zip(self.layouts, tensors, strict=True)]

    def make_fused(self):
        return tilewise.fuse(self._compile(TILEWISE))

    def make_reference(self):
        formula = self._compile(REFERENCE)
        return lambda *inputs: formula(*map(self._widen, inputs))

    def _compile(self, xp):
        namespace = {"xp": xp, "torch": torch}
        exec(self.source, namespace)
        return namespace["formula"]

    @staticmethod
    def _widen(tensor):
        return tensor if tensor.dtype == torch.bool else tensor.double()

    @staticmethod
    def _sample_input(shape, dtype, generator):
        """Multiples of 1/16 are exact in every floating dtype, and often tie."""
        values = (torch.randn(shape, generator=generator) * 16).round() / 16
        if dtype == torch.bool:
            return values > 0
        return (values if dtype.is_signed else abs(values)).to(dtype)

    def _choose_layout(self, tensor):
        name = self._rng.choice(["contiguous"] * 4 + list(LAYOUTS))
        # PyTorch sums an expanded tensor's gradients after they are rounded to its dtype.
        precision = max(4, *(x.itemsize for x in self.inputs if x.is_floating_point()))
        is_narrow = tensor.is_floating_point() and tensor.itemsize < precision
        is_rounded = name == "expanded" and is_narrow
        return "contiguous" if is_rounded or tensor.ndim == 0 else name

    def _choose_operand(self, kind):
        """Prefers recent values, which makes long chains."""
        if kind == "s" and self._rng.random() < 0.25:
            return self._rng.choice(SCALARS)
        names = [n for n, v in self._values.items() if kind != "m" or v.dtype == torch.bool]
        return self._rng.choice(names[-1:] if self._rng.random() < 0.5 else names)

    def _choose_axis(self, rank):
        rng = self._rng
        if rank == 0 or rng.random() < 0.2:
            return None
        axes = [a - rng.choice([0, rank]) for a in rng.sample(range(rank), rng.randint(1, rank))]
        return rng.choice([axes[0], tuple(axes)])

    def _format_operand(self, name, kind):
        is_mask = name in self._values and self._values[name].dtype == torch.bool
        return f"xp.to_number({name})" if is_mask and kind != "m" else name

    def _evaluate(self, expression):
        return eval(expression, globals() | {"xp": REFERENCE}, self._values)

    def _try_operation(self, operation):
        """Adds nothing if the shapes are invalid or the result is ill-conditioned."""
        try:
            names = [self._choose_operand(kind) for kind in operation.kinds]
            operands = list(map(self._format_operand, names, operation.kinds))
            axis = self._choose_axis(self._values[names[0]].ndim)
            options = {"axis": axis, "keepdims": self._rng.random() < 0.5}
            expression = operation.template.format(*operands, **options)
            shapes = (self._values[name].shape for name in names if name in self._values)
            if torch.broadcast_shapes(*shapes).numel() > MAX_ELEMENT_COUNT:
                return
            value = self._evaluate(expression)
            distance = self._evaluate(operation.discontinuity.format(*operands, **options))
        except (IndexError, RuntimeError):
            return
        has_exact_operands = self._exact_names.issuperset(names)
        is_continuous = (abs(to_float64(distance)) > MIN_DISCONTINUITY_DISTANCE).all()
        is_bounded = value.ndim <= MAX_RANK and (abs(value.double()) < MAX_MAGNITUDE).all()
        if not (is_bounded and (has_exact_operands or is_continuous)):
            return
        name = f"v{len(self._values)}"
        self._values[name] = value
        self._lines.append(f"{name} = {expression}")
        if value.dtype == torch.bool or (operation.is_exact and has_exact_operands):
            self._exact_names.add(name)
