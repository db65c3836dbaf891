"""Compiles three models with Nock, checks them against eager PyTorch and prints the speed-ups."""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import huggingface_hub
import torch
import transformers
from torch import Tensor, nn

import nock

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOLERANCE = 1e-4
SENTENCES = [
    "Where is my parcel?",
    "The train to the coast leaves at nine, unless the line is still flooded.",
    "A small model that answers one request at a time spends much of its life outside its own"
    " arithmetic: it checks arguments, chooses kernels and allocates memory, and then makes all"
    " of the same decisions again for the next request.",
]

Keywords = Mapping[str, Any]


class Policy(nn.Module):
    """Turns a robot's observation into bounded motor commands."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(48, 128), nn.LayerNorm(128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU()
        )
        self.head = nn.Linear(128, 12)

    def forward(self, observation: Tensor) -> Tensor:
        return torch.tanh(self.head(self.body(observation)))


class Ranker(nn.Module):
    """Scores candidate items against the items that a user has already seen."""

    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Embedding(10_000, 32)
        self.score = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, history: Tensor, candidates: Tensor) -> Tensor:
        seen, offered = self.items(history), self.items(candidates)
        taste = torch.softmax(offered @ seen.T, dim=-1) @ seen
        return torch.sigmoid(self.score(torch.cat([offered, taste], dim=-1))).squeeze(-1)


def hub_answers() -> bool:
    """Asks once, briefly. A download would retry for minutes before it gave up."""
    answered = threading.Event()

    def ask() -> None:
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(MINILM, "config.json"))
        except Exception:  # Each version of the hub's client has its own network errors.
            return
        answered.set()

    # A thread, because no timeout of the client covers a name look-up that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(timeout=5)
    return answered.is_set()


def load_minilm() -> tuple[nn.Module, Any] | None:
    """Returns the model and its tokenizer, from the local cache if they are there."""
    transformers.logging.disable_progress_bar()
    # Each file is looked for: without its vocabulary a tokenizer still loads, and knows no words.
    cached = all(
        isinstance(huggingface_hub.try_to_load_from_cache(MINILM, name), str)
        for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    )
    if not cached:
        if not hub_answers():
            print(f"Skipping {MINILM}: it is not cached, and Hugging Face cannot be reached.")
            return None
        print(f"Downloading {MINILM} (90 MB)", flush=True)
    try:
        return (
            transformers.AutoModel.from_pretrained(MINILM, local_files_only=cached),
            transformers.AutoTokenizer.from_pretrained(MINILM, local_files_only=cached),
        )
    except Exception as error:
        print(f"Skipping {MINILM}: it could not be loaded: {error}")
        return None


def largest_difference(actual: Any, expected: Any) -> float:
    """Compares two tensors or two of transformers' outputs, and raises if they disagree."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=TOLERANCE)
    if isinstance(expected, Tensor):
        return (actual - expected).abs().max().item()
    return max(largest_difference(actual[key], expected[key]) for key in expected)


def microseconds(model: Callable[..., Any], keywords: Keywords) -> float:
    """Returns the median time of the calls that fit in a twentieth of a second."""
    durations = []
    deadline = time.perf_counter() + 0.05
    while (start := time.perf_counter()) < deadline or len(durations) < 3:
        model(**keywords)
        durations.append(time.perf_counter() - start)
    return median(durations) * 1e6


def show(title: str, model: nn.Module, cases: Mapping[str, Keywords]) -> bool:
    """Prints a row for each case. Returns whether Nock matched eager on all of them."""
    print(f"\n{title}", flush=True)
    fast = nock.compile(model.eval())
    matched = True
    with torch.inference_mode():
        for label, keywords in cases.items():
            try:
                difference = largest_difference(fast(**keywords), model(**keywords))
            except AssertionError as error:
                print(f"  {label}: Nock does not match eager. {error}")
                matched = False
                continue
            # They take turns, so that a change in the machine's speed falls on both alike.
            rounds = [[microseconds(each, keywords) for each in (model, fast)] for _ in range(5)]
            eager, compiled = map(median, zip(*rounds, strict=True))
            print(
                f"  {label:<22} eager {eager:8.1f} us   Nock {compiled:8.1f} us"
                f"   {eager / compiled:5.1f}x   largest difference {difference:.0e}",
                flush=True,
            )
    stats = fast.stats()
    fallbacks = ", ".join(stats.fallback_ops) or "none"
    print(f"  compiled variants: {stats.variants}; operators left to PyTorch: {fallbacks}")
    return matched


def main() -> int:
    torch.manual_seed(0)
    matched = True
    if minilm := load_minilm():
        model, tokenizer = minilm
        cases = {}
        for batch in [*([sentence] for sentence in SENTENCES), SENTENCES]:
            tokens = tokenizer(batch, padding=True, return_tensors="pt")
            count, length = tokens["input_ids"].shape
            cases[f"{length} tokens" if count == 1 else f"padded batch, {count} x {length}"] = (
                tokens
            )
        matched &= show(MINILM, model, cases)

    observations = {f"batch of {size}": {"observation": torch.randn(size, 48)} for size in (1, 8)}
    matched &= show("A control policy", Policy(), observations)

    history = torch.randint(10_000, (20,))
    requests = {
        f"{count} candidates": {"history": history, "candidates": torch.randint(10_000, (count,))}
        for count in (5, 50)
    }
    matched &= show("A ranker", Ranker(), requests)
    return 0 if matched else 1


if __name__ == "__main__":
    sys.exit(main())
