"""Seeded random tensor programs. Values are small integers, so every correct order of evaluation
gives the same bits, and results are compared exactly."""

import random

import torch

TYPES = ["float32"] * 4 + ["float64", "int64", "int32", "bfloat16"]

# `a` is a tensor, `b` one that broadcasts to it, `d` and `e` are axes of `a`, and `k` is 0 to 2.
STATEMENTS = """
r = a + b
r = a - b * 2
r = a * b
r = torch.maximum(a, b)
r = torch.where(a > b, a, b)
r = (a % 5).abs()
r = a.relu() - 1
r = a.to(torch.{dtype})
r = a.clone()
r = a.contiguous()
r = a.transpose({d}, {e})
r = a.unsqueeze({d})
r = a.unsqueeze({d}).expand(*a.shape[:{d}], 2, *a.shape[{d}:]) + 0
r = a.flatten({d})
r = a.reshape(a.shape[::-1])
r = a.unflatten({d}, (2, -1))
r = a.narrow({d}, 1, a.shape[{d}] - 1)
r = a.select({d}, -{k})
r = a[..., {k}::2]
r = a.diagonal(0, {d}, {e})
r = a.flip({d})
r = a.sum({d}, keepdim=bool({k}))
r = a.sum(({d}, {e}))
r = a.sum()
r = a - a.amax({d}, keepdim=True)
r = a * 2 - (a + b).sum({d}, keepdim=True)
r = a.argmin({d})
r = a.cumsum({d})
r = torch.cat([a, a + b], {d})
r = torch.stack([a * 2, a], {d})
r = torch.nn.functional.pad(a, ({k}, 1))
r = a.index_select({d}, torch.arange(3) % a.shape[{d}])
r = a.gather({d}, a.long().abs() % a.shape[{d}])
r = a.scatter_add({d}, a.long().abs() % a.shape[{d}], a)
r = a.float() @ a.float().transpose(-1, -2)
r = a.float().transpose(-1, -2) @ (a + b).float()
r = a.sort({d}).values
r = a[a > 0].sum() + a
r = a + b if a.sum() > {k} else a.clone()
a.add_(b.to(a.dtype).clone())
a.mul_(2)
a.select({d}, 0).zero_()
a.copy_(a.flip({d}))
a[..., {k}:] = a[..., {k}:] + 1
a.index_add_({d}, torch.tensor([0, 0]), a.index_select({d}, torch.tensor([0, 0])))
""".strip().splitlines()


def make_inputs(seed, growth=0):
    """The same kinds of tensor for any `growth`, which lengthens the axes that are above 1."""
    choose = random.Random(seed)
    lengths = [
        choose.choice([0, 1, 1, 2, 2, 3, 4, 6, 16, 18, 35, 64]) for _ in range(choose.randint(1, 3))
    ]
    lengths = [length + growth * (length > 1) for length in lengths]
    generator = torch.Generator().manual_seed(seed)
    inputs = []
    for position in range(3):
        sizes = [1 if position and choose.random() < 0.2 else length for length in lengths]
        order = (
            choose.sample(range(len(sizes)), len(sizes))
            if choose.random() < 0.3
            else range(len(sizes))
        )
        x = torch.randint(-3, 4, [sizes[axis] for axis in order], generator=generator)
        inputs.append(
            x.to(getattr(torch, choose.choice(TYPES))).movedim(list(range(len(sizes))), list(order))
        )
    return inputs


def is_exact(tensor):
    limit = 100 if tensor.dtype == torch.bfloat16 else 2000
    return tensor.dim() <= 5 and tensor.numel() < 100_000 and bool((tensor.abs() <= limit).all())


def run(lines, inputs):
    variables = {"torch": torch} | {f"v{position}": x for position, x in enumerate(inputs)}
    exec("\n".join(lines), variables)
    return {name: value for name, value in variables.items() if name[0] == "v"}


def make_program(seed, length=14):
    """Returns the source of `program(v0, v1, v2)`. Statements that eager refuses are left out."""
    choose, lines = random.Random(seed), []
    values = run(lines, make_inputs(seed))
    for _ in range(20 * length):
        names = list(values)
        a = choose.choice(names[-3:] if choose.random() < 0.7 else names)
        axes = range(max(values[a].dim(), 1))
        statement = choose.choice(STATEMENTS).format(
            d=choose.choice(axes),
            e=choose.choice(axes),
            k=choose.randrange(3),
            dtype=choose.choice(TYPES),
        )
        line = f"a, b = {a}, {choose.choice(names)}; " + statement.replace(
            "r =", f"v{len(names)} =", 1
        )
        try:
            extended = run([*lines, line], make_inputs(seed))
        except (RuntimeError, IndexError, ValueError):
            continue
        if all(map(is_exact, extended.values())):
            lines, values = [*lines, line], extended
        if len(lines) == length:
            break
    returned = [name for name in list(values)[:-1] if choose.random() < 0.25] + [list(values)[-1]]
    return "def program(v0, v1, v2):\n    " + "\n    ".join(
        [*lines, f"return [{', '.join(returned)}]"]
    )
