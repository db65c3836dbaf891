"""The guard on Python state, without the compiler: calls run eagerly under a `StateWatch`."""

import cProfile
import functools
import gc
import itertools
import queue
import random
import sys
import threading
import types
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nock._errors import TraceError
from nock._state import StateWatch, walk

X = torch.ones(2, 2)


class UsedTensors(TorchDispatchMode):
    """Collects the tensors that operators read and that the call did not make, as a tracer does."""

    def __init__(self, watch, arguments):
        super().__init__()
        self.watch, self.used = watch, []
        self.seen = {id(argument): argument for argument in tree_leaves(arguments)}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        with self.watch.paused():
            for leaf in tree_leaves((args, kwargs)):
                if isinstance(leaf, torch.Tensor) and id(leaf) not in self.seen:
                    self.used.append(self.seen.setdefault(id(leaf), leaf))
            result = function(*args, **(kwargs or {}))
            self.seen.update((id(leaf), leaf) for leaf in tree_leaves(result))
            return result


def trace(function, *arguments, roots=()):
    """Returns the guard, which holds, and the values written."""
    arguments = arguments or (X,)
    watch = StateWatch(function, roots)
    with torch.no_grad(), UsedTensors(watch, arguments) as mode, watch:
        function(*arguments)
    guard = watch.guard(mode.used)
    assert guard.holds(), guard.failure()
    return guard, watch.written


def load(source, name="subject", **names):
    """Runs `source` as a module of its own, so that each case has fresh globals and classes."""
    module = types.ModuleType(name)
    vars(module).update({k: v for k, v in globals().items() if not k.startswith("_")}, **names)
    exec(source, vars(module))
    return module


SUBJECT = """
import collections, copy, dataclasses, os
from torch.nn.utils import parametrize

SCALE, UNUSED, TABLE = 2.0, 0, {"a": [1, {"b": 2}]}
config = load("GAIN = 1\\nOTHER = 2", "config")

@dataclasses.dataclass(slots=True)
class Slots:
    size: int = 1
    spare: int = 0

class Options:
    scale = 1

class Block(nn.Module):
    factor = 1

    def __init__(self):
        super().__init__()
        self.linear, self.scale, self._hidden = nn.Linear(2, 2, bias=False), 1.0, 1
        self.register_buffer("mask", None)

    @property
    def hidden(self):
        return self._hidden

    def forward(self, x):
        x = self.linear(x) * self.scale * self.factor * self.hidden
        return x if self.mask is None or hasattr(self, "never") else x * self.mask

@torch.no_grad()
def helper(x, gain=1, *, bias=0):
    return x * gain + bias + abs(SCALE) + config.GAIN

def make_closure():
    shift = 1
    def set_shift(value):
        nonlocal shift
        shift = value
    return (lambda x: x + shift), set_shift

def weigh(options, x, *, by):
    return x * options["weight"] * by

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.drop = nn.Sequential(Block(), Block()), nn.Dropout()
        self.slots, self.space = Slots(), types.SimpleNamespace(depth=1, spare=0)
        self.shifted, self.set_shift = make_closure()
        self.options = {"weight": 1}
        self.partial = functools.partial(weigh, self.options, by=2)
        self.members, self.window = {1}, collections.deque([1, 2])
        self.ordered = collections.OrderedDict(a=1, b=2)
        self.array, self.scalar = np.ones((2, 2))[:, 0], np.float32(0)
        self.local, self.user_dict = threading.local(), collections.UserDict(k=1)
        self.zero, self.one, self.nan, self.pair = 0.0, 1, float("nan"), (1, (2, "s"))
        self.chosen, self.first, self.second = "first", 1, 2
        self.copied, self.spare = types.SimpleNamespace(inner=1), 0
        self.referent = Options()
        self.proxy = weakref.proxy(self.referent)
        self.optimizer = torch.optim.Adam(self.parameters())

    def forward(self, x):
        x = F.gelu(self.drop(self.partial(self.shifted(helper(self.layers(x))))))
        numbers = [self.slots.size, self.space.depth, TABLE["a"][1]["b"], *self.members]
        numbers += [*self.window, *self.ordered.values(), self.array[1], self.scalar]
        numbers += [self.zero, self.one, self.nan, self.pair[1][0], getattr(self, self.chosen)]
        numbers += [getattr(self.local, "level", 0), self.user_dict["k"], self.proxy.scale]
        numbers += [copy.copy(self.copied).inner, hasattr(self, "extra")]
        return x * float(sum(numbers)) * len(os.getenv("NOCK_TEST_STATE", ""))

model = Model().eval()
block = model.layers[0]
hooks = [block.register_forward_hook(lambda *_: None) for _ in range(2)]
"""

CHANGES = {
    "block.scale = 2.0": "self.layers.0.scale changed from 1.0 to 2.0",
    "del block.scale": "self.layers.0.scale was removed",
    "model.train()": "self.drop.training changed from False to True",
    "model.register_forward_pre_hook(print)": "self._forward_pre_hooks[",
    "hooks[0].remove()": "was removed",
    "block._forward_hooks.move_to_end(hooks[0].id)": "_forward_hooks was reordered",
    "model.layers[1] = Block()": "self.layers.1 was replaced",
    "model.layers.append(Block())": "self.layers.2 was added",
    "del model.layers[1]": "self.layers._modules",
    "block.linear.bias = nn.Parameter(X[0])": "linear.bias changed from None to a tensor",
    "block.linear.weight = None": "linear.weight changed from a tensor to None",
    "block.mask = X": "self.layers.0.mask",
    "block.forward = abs": "self.layers.0.forward was added",
    "Block.forward = lambda self, x: x": "Block.forward",
    "Block.factor = 3": "Block.factor changed from 1 to 3",
    "block.factor = 3": "self.layers.0.factor was added",
    "Block.__call__ = abs": "Block.__call__ was added",
    "Block.__bases__ = (nn.Identity,)": "Block.__mro__",
    "block.__class__ = nn.Identity": "self.layers.0.__class__",
    "block.__dict__ = dict(vars(block))": "self.layers.0.__dict__",
    "parametrize.register_parametrization(block.linear, 'weight', nn.Tanh())": "layers.0.linear",
    "block._hidden = 2": "self.layers.0._hidden",
    "model.extra = 1": "self.extra was added",
    "model.first = 5": "self.first",
    "model.chosen = 'second'": "self.chosen",
    "model.slots.size = 2": "self.slots.size",
    "model.space.depth = 2": "self.space.depth",
    "model.referent.scale = 2": "self.proxy.scale was added",
    "model.copied.inner = 2": "self.copied.inner",
    "model.local.level = 2": "self.local.level was added",
    "SCALE = 3.0": "subject.SCALE",
    "abs = float": "subject.abs was added",
    "config.GAIN = 2": "config.GAIN",
    "TABLE['a'][1]['b'] = 3": "subject.TABLE['a'][1]['b'] changed from 2 to 3",
    "TABLE['a'].append(0)": "changed in length from 2 to 3",
    "model.set_shift(2)": "shift changed from 1 to 2",
    "helper.__wrapped__.__defaults__ = (2,)": "helper.__defaults__ changed from (1,) to (2,)",
    "helper.__wrapped__.__kwdefaults__['bias'] = 1": "bias",
    "weigh.__code__ = (lambda: 0).__code__": "weigh.__code__",
    "model.options['weight'] = 2": "['weight']",
    "model.partial.keywords['by'] = 3": "self.partial.keywords.by",
    "model.members.add(2)": "self.members",
    "model.window.rotate()": "self.window[0]",
    "model.ordered.move_to_end('a')": "self.ordered was reordered",
    "model.user_dict['k'] = 2": "self.user_dict.data['k']",
    "model.array[1] = 2": "self.array changed its contents",
    "model.scalar = np.float32(-0.0)": "self.scalar",
    "model.zero = -0.0": "self.zero changed from 0.0 to -0.0",
    "model.one = True": "self.one changed from 1 to True",
    "model.pair = (1, (2.0, 's'))": "self.pair",
}

HARMLESS = [
    "UNUSED = 1; NEW = 2",
    "config.OTHER = 3",
    "model.spare = model.slots.spare = model.space.spare = model.second = 7",
    "block.note = 1; Block.note = 2",
    "model.head = nn.Linear(1, 1); model.register_buffer('other', X)",
    "model.layers(X).sum().backward(); model.optimizer.step()",
    "model.train(); model.eval()",
    "model.register_forward_hook(print).remove()",
    "block.scale = float('1'); model.nan = float('nan'); model.scalar = np.float32(0)",
    "model.pair = (1, tuple([2, 's'])); model.set_shift(2); model.set_shift(1)",
    "model.load_state_dict(Model().state_dict(), assign=True); model.double()",
]


@pytest.mark.parametrize(("change", "reason"), CHANGES.items(), ids=list(CHANGES))
def test_change_is_seen(change, reason):
    subject = load(SUBJECT)
    guard, written = trace(subject.model)
    assert not written and not guard.has_writes() and guard.failure() == ""
    exec(change, vars(subject))
    assert not guard.holds()
    assert reason in guard.failure()
    assert not guard.holds()


@pytest.mark.parametrize("change", HARMLESS)
def test_harmless_change_keeps_the_guard(change):
    subject = load(SUBJECT)
    guard, _ = trace(subject.model)
    exec(change, vars(subject))
    assert guard.holds(), guard.failure()


def test_process_wide_changes_are_seen_until_taken_back(monkeypatch):
    guard, _ = trace(load(SUBJECT).model)
    with nn.modules.module.register_module_forward_hook(print):
        assert "_global_forward_hooks" in guard.failure()
    for owner, name in [(F, "gelu"), (F, "dropout"), (nn.Linear, "forward")]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, print)
            assert name in guard.failure()
    monkeypatch.setenv("NOCK_TEST_UNRELATED", "1")
    assert guard.holds()
    monkeypatch.setenv("NOCK_TEST_STATE", "1")
    assert "NOCK_TEST_STATE" in guard.failure()


def test_store_by_specialized_bytecode_is_seen():
    subject = load(
        "class Box: pass\nbox = Box()\ndef put(v): box.size = v\nget = lambda x: box.size"
    )
    for _ in range(100):
        subject.put(1)
    guard, _ = trace(subject.get)
    for size in (2, 1) * 50:
        subject.put(size)
        assert guard.holds() == (size == 1)


@pytest.mark.parametrize(
    "read",
    [
        "getattr(box, f'size{1}')",
        "getattr([box][0], 'size' + str(1))",
        "getattr(box, 'size1', 1 if x is None else 2)",
        "vars(box)['size1']",
        "box.__dict__['size1']",
        "object.__getattribute__(box, 'size1')",
        "operator.attrgetter('size1')(box)",
        "functools.reduce(getattr, ['size1'], box)",
        "globals()['box'].size1",
        "eval('box.size1')",
        "copy.deepcopy(box)",
        "dataclasses.asdict(box)",
        "[item.size1 for item in (box,)]",
        "box.cached",
    ],
)
def test_indirect_read_is_seen(read):
    subject = types.ModuleType("subject")
    source = f"""
import copy, dataclasses, functools, operator
@dataclasses.dataclass
class Box:
    size1: int = 1
    cached = functools.cached_property(lambda self: self.size1)
box = Box()
def function(x): return {read}
"""
    exec(compile(source, "subject", "exec", dont_inherit=True), vars(subject))
    guard, _ = trace(subject.function)
    subject.box.size1 = 2
    assert "size1" in guard.failure()


def test_module_imported_by_the_call(tmp_path, monkeypatch):
    (tmp_path / "late_settings").mkdir()
    (tmp_path / "late_settings/__init__.py").write_text("")
    (tmp_path / "late_settings/gains.py").write_text("GAIN = 2")
    monkeypatch.syspath_prepend(tmp_path)
    __import__("late_settings")

    def function(x):
        import late_settings.gains

        return x * late_settings.gains.GAIN

    guards = [trace(function)[0] for _ in range(2)]
    sys.modules.pop("late_settings.gains").GAIN = 3
    del sys.modules["late_settings"]
    assert all("GAIN changed from 2 to 3" in guard.failure() for guard in guards)


def test_object_argument_is_watched():
    cache = types.SimpleNamespace(length=1, keys=[])

    def function(x, cache):
        cache.keys.append(x * cache.length)
        return cache, []

    guard, written = trace(function, X, cache, roots=[cache])
    assert cache.keys == [] and len(written) == 1
    cache.length = 2
    assert "length" in guard.failure()

    with (watch := StateWatch(function, [cache])):
        old, new = function(X, cache)
    assert watch.is_preexisting(old) and not watch.is_preexisting(new)


def test_tensors_follow_their_slots_and_are_not_kept_alive():
    model = nn.Linear(2, 2)
    guard, _ = trace(model)
    old = weakref.ref(model.weight)
    model.weight = nn.Parameter(X)
    gc.collect()
    assert old() is None
    assert list(map(id, guard.tensors())) == [id(model.weight), id(model.bias)]


def test_tensors_in_lists_cells_and_tuples():
    single, several = X + 1, [X + 2, (X + 3, 1)]
    guard, _ = trace(lambda x: x + single + several[0] + several[1][0])
    for _ in range(3):
        single, several[0], several[1] = X + 4, X + 5, (X + 6, 1)
        assert list(map(id, guard.tensors())) == [id(single), id(several[0]), id(several[1][0])]
    several[1] = (X, 2)
    assert not guard.holds()


def test_tied_tensors_must_stay_tied():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    guard, _ = trace(model)
    model[0].weight = nn.Parameter(X)
    assert guard.failure() == "self.0.weight and self.1.weight are no longer one tensor"
    model[1].weight = model[0].weight
    assert guard.tensors()[0] is model[0].weight


def test_tensor_outside_any_slot_is_held():
    box = types.SimpleNamespace(weight=X + 1)
    box.scale = functools.partial(torch.mul, box.weight)
    held = box.weight
    guard, _ = trace(lambda x: box.scale(x) + box.weight)
    assert guard.tensors()[0] is held
    box.weight = X + 2
    assert not guard.holds()


def test_python_attribute_of_a_tensor():
    box = types.SimpleNamespace(weight=X + 1)
    box.weight.gain = 2
    guard, _ = trace(lambda x: box.weight * box.weight.gain)
    box.weight.gain = 3
    assert not guard.holds()
    box.weight.gain, box.weight = 2, X + 2
    assert not guard.holds()


WRITER = """
import collections

class Slots:
    __slots__ = ("value",)

class Model(nn.Module):
    def forward(self, x):
        global LAST
        {}

def make_cell():
    value = None
    def put(x):
        nonlocal value
        value = x
    return put

def record(into, x):
    into.append(x)

model, LAST, slots, put, local = Model(), None, Slots(), make_cell(), threading.local()
model.register_buffer("buffer", X)
model.doomed = 1
features, outputs, members = {{"old": 0}}, [0], {{0}}
window, ordered = collections.deque([0, 1], 2), collections.OrderedDict(a=1, b=2)
partial = functools.partial(record, outputs)

def state():
    attributes = {{k: v for k, v in vars(model).items() if k == "_buffers" or k[0] != "_"}}
    found = [attributes, LAST, getattr(slots, "value", None), put.__closure__[0].cell_contents]
    found += [vars(Model).get("shared"), vars(local), features, outputs, members, window, ordered]
    return repr(found)
"""

# Each statement, and whether the guard holds after it was replayed.
WRITES = {
    "self.last = x + 1": True,
    "self.buffer = self.buffer + 1": True,
    "setattr(self, 'last', x + 1)": True,
    "type(self).shared = x + 1": True,
    "LAST = x + 1": True,
    "slots.value = x + 1": True,
    "local.value = x + 1": True,
    "put(x + 1)": True,
    "features[str(len(x))] = x + 1": True,
    "outputs.append(x + 1); outputs.append(2)": True,
    "outputs.extend([x + 1, 2])": True,
    "partial(x + 1)": True,
    "outputs.append(len(outputs))": False,
    "outputs[0] = x + 1": False,
    "outputs.clear()": False,
    "del self.doomed": False,
    "self.doomed += 1": False,
    "self.register_buffer('table', x + 1)": False,
    "features.pop('old')": False,
    "features.setdefault('new', x + 1)": False,
    "members.add(1)": False,
    "window.append(x + 1)": False,
    "ordered.move_to_end('a')": False,
}


@pytest.mark.parametrize(("statement", "holds_after"), WRITES.items(), ids=list(WRITES))
def test_write_is_undone_and_replayed(statement, holds_after):
    eager, traced = load(WRITER.format(statement)), load(WRITER.format(statement))
    guard, written = trace(traced.model)
    assert guard.has_writes()
    assert traced.state() == eager.state()
    guard.replay(written)
    eager.model(X)
    assert traced.state() == eager.state()
    assert guard.holds() == holds_after, guard.failure()


def test_writes_are_undone_after_an_exception():
    subject = load(WRITER.format("self.last = x; outputs.append(x); raise KeyError"))
    before = subject.state()
    with pytest.raises(KeyError):
        trace(subject.model)
    assert subject.state() == before


@pytest.mark.parametrize(
    ("statement", "change"),
    [("self.doomed = 1", "model.doomed = 2"), ("features['old'] = 0", "features.clear()")],
)
def test_store_that_changed_nothing_is_guarded(statement, change):
    subject = load(WRITER.format(statement))
    guard, _ = trace(subject.model)
    exec(change, vars(subject))
    assert not guard.holds()


def test_replay_checks_its_argument():
    guard, _ = trace(load(WRITER.format("self.last = x")).model)
    with pytest.raises(ValueError, match="one item for each"):
        guard.replay([])


def test_streaming_state():
    class Stream(nn.Module):
        def forward(self, x):
            self.state = tuple(x + part for part in self.state)

    model = Stream()
    model.state = (X + 1, X + 2)
    guard, _ = trace(model)
    for _ in range(3):
        guard.replay([(X + 3, X + 4)])
        assert list(map(id, guard.tensors())) == list(map(id, model.state))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_weight_norm():
    model = nn.utils.weight_norm(nn.Linear(2, 2))
    weight = model.weight
    guard, written = trace(model)
    assert model.weight is weight
    guard.replay(written)
    assert model.weight is written[0] and guard.holds()


def test_changes_by_another_thread_stay():
    outputs, settings, box = [], {"gain": 1}, types.SimpleNamespace(scale=1)

    def interfere():
        outputs.append("theirs")
        settings["gain"] = box.scale = 2

    def function(x):
        outputs.append(box.scale * settings["gain"])
        with watch.paused():
            thread = threading.Thread(target=interfere)
            thread.start()
            thread.join()
        outputs.append("ours")

    with (watch := StateWatch(function)):
        function(X)
    assert (outputs, settings["gain"], box.scale) == (["theirs"], 2, 2)
    assert watch.written == [1, "ours"]
    assert not watch.guard([]).holds()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("random.random()", "random generator"),
        ("random.randint(0, 9)", "random generator"),
        ("np.random.rand()", "random generator"),
        ("np.random.default_rng().normal()", "random generator"),
        ("generator.normal()", "random generator behind subject.generator"),
        ("next(counter)", "iterator subject.counter"),
        ("large[0]", "subject.large, an array of"),
        ("small.fill(1)", "writes to the array subject.small"),
        ("pending.put(x)", "queue subject.pending"),
        ("swallow(lambda: random.choice([1]))", "random generator"),
    ],
)
def test_refusal_leaves_no_mark(expression, message):
    subject = load(
        "def swallow(call):\n try: call()\n except Exception: pass\n"
        f"function = lambda x: {expression}",
        generator=np.random.default_rng(0),
        counter=itertools.count(),
        large=np.zeros(1 << 18),
        small=np.zeros(2),
        pending=queue.Queue(),
    )

    def state():
        draws = random.getstate(), np.random.get_state(), subject.generator.bit_generator.state
        return repr((draws, subject.counter, subject.small, subject.pending.qsize()))

    before = state()
    with pytest.raises(TraceError, match=message):
        trace(subject.function)
    assert state() == before


def test_walk_is_bounded(monkeypatch):
    monkeypatch.setattr(walk, "MOST_VALUES", 5000)
    table = list(range(5000))
    with pytest.raises(TraceError, match="more than 5000 Python values"):
        trace(lambda x: table[0])


def test_pauses_nest_and_the_earlier_profiler_returns():
    subject = load("A = B = 1\nread_a = lambda: A\nread_b = lambda: B")
    with cProfile.Profile():
        earlier = sys.getprofile()
        with (watch := StateWatch(print)):
            with watch.paused():
                with watch.paused():
                    pass
                subject.read_a()
            subject.read_b()
        assert sys.getprofile() is earlier
    guard = watch.guard([])
    subject.A = 2
    assert guard.holds()
    subject.B = 2
    assert not guard.holds()


def test_trace_that_could_not_be_watched_is_refused():
    with pytest.raises(TraceError, match="profiler"), StateWatch(print):
        sys.setprofile(None)


def test_guard_in_a_cycle_is_collected():
    model = nn.Linear(2, 2)
    model.guard, _ = trace(model)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def make_transformer(name):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 16}
    config = getattr(transformers, f"{name}Config")(**sizes)
    return getattr(transformers, f"{name}Model")(config), [torch.ones(1, 4, dtype=torch.long)]


LIBRARY_MODELS = {
    "bert": lambda: make_transformer("Bert"),
    "gpt2": lambda: make_transformer("GPT2"),
    "lstm": lambda: (nn.LSTM(2, 2), [X]),
    "attention": lambda: (nn.MultiheadAttention(2, 2), [X, X, X]),
    "encoder": lambda: (
        nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 2, 4, batch_first=True), 2),
        [X[None]],
    ),
}


@pytest.mark.parametrize("name", LIBRARY_MODELS)
def test_library_model_holds_on_the_next_call(name):
    model, arguments = LIBRARY_MODELS[name]()
    guard, written = trace(model.eval(), *arguments)
    guard.replay(written)
    assert guard.holds(), guard.failure()
    model(*arguments)
    assert guard.holds(), guard.failure()
    assert set(map(id, model.parameters())) <= set(map(id, guard.tensors()))
    model.train()
    assert "training" in guard.failure()
