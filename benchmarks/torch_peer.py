"""How the PyTorch peers batch and train.

default:   float32, padded to the longest example of a random batch
tuned:     bfloat16 autocast where the hardware has it, SDPA, fused AdamW, batches grouped by
           length; compiled on a GPU
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Inputs = dict[str, torch.Tensor]


def has_bfloat16() -> bool:
    """By the rule that bert-jax follows. Elsewhere PyTorch would emulate it, which is slow."""
    if DEVICE == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)


def inference_dtype() -> torch.dtype:
    return torch.bfloat16 if has_bfloat16() else torch.float32


def choose_batches(lengths: np.ndarray, size: int, count: int, grouped: bool) -> list[np.ndarray]:
    """Grouping sorts 50 batches at a time, as transformers does; we time an even spread of them."""
    pool = np.random.default_rng(0).choice(
        len(lengths), 50 * size, replace=50 * size > len(lengths)
    )
    if grouped:
        pool = pool[np.argsort(-lengths[pool], kind="stable")]
    return list(pool.reshape(50, size)[((np.arange(count) + 0.5) * 50 / count).astype(int)])


def padded(sequences: Sequence[np.ndarray], value: int = 0) -> torch.Tensor:
    tensors = [torch.as_tensor(sequence).long() for sequence in sequences]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)


def autocast(tuned: bool = True) -> AbstractContextManager:
    return torch.autocast(DEVICE, torch.bfloat16) if tuned and has_bfloat16() else nullcontext()


def compile_layers(model: torch.nn.Module, dynamic: bool) -> torch.nn.Module:
    """Equal layers share one compiled program."""
    for part in (model.bert.embeddings, *model.bert.encoder.layer):
        part.compile(dynamic=dynamic)
    return model


def make_step(
    model: torch.nn.Module,
    loss_of: Callable[[Inputs], torch.Tensor],
    optimizer: torch.optim.Optimizer,
    tuned: bool,
) -> Callable[[Inputs], None]:
    def step(inputs: Inputs) -> None:
        with autocast(tuned):
            loss = loss_of(inputs)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def training_rate(
    model: torch.nn.Module,
    loss_of: Callable[[Inputs], torch.Tensor],
    batches: list[Inputs],
    tuned: bool,
    whole: bool = True,
) -> float:
    """Real tokens a second. Batches are made beforehand, and tuned peers have seen every shape."""
    model.to(DEVICE).train()
    if tuned and whole and DEVICE == "cuda":  # Otherwise the caller has compiled its parts.
        loss_of = torch.compile(loss_of)
    step = make_step(
        model, loss_of, torch.optim.AdamW(model.parameters(), 1e-4, fused=tuned), tuned
    )
    batches = [{name: tensor.to(DEVICE) for name, tensor in inputs.items()} for inputs in batches]
    by_shape = {inputs["input_ids"].shape: inputs for inputs in batches}
    for inputs in [batches[-1], *(by_shape.values() if tuned else [])]:
        step(inputs)
    torch.get_device_module(DEVICE).synchronize()
    start = time.perf_counter()
    for inputs in batches:
        step(inputs)
    torch.get_device_module(DEVICE).synchronize()
    seconds = time.perf_counter() - start
    return sum(int(inputs["attention_mask"].sum()) for inputs in batches) / seconds
