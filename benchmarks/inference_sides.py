"""Each side of the inference benchmarks, as a process: `FUNCTION ARGUMENT...`."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It would report to its makers.

BATCH_TOKENS = 1024  # of the peers on a CPU


def create(source: str, folder: str) -> None:
    import transformers

    from bert_jax.catalogue import SIZES

    kind = transformers.AutoModelForSequenceClassification
    if source in SIZES:
        model = kind.from_config(transformers.BertConfig(vocab_size=32_000, **SIZES[source]))
    else:
        model = kind.from_pretrained(source)
        transformers.AutoTokenizer.from_pretrained(source, model_max_length=512).save_pretrained(
            folder
        )
    model.save_pretrained(folder)


def torch_function(verb: str, folder: str, **options):
    import torch
    import transformers

    class Function(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            kind = transformers.AutoModelForSequenceClassification
            self.model = kind.from_pretrained(folder, **options)

        def forward(self, ids: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
            if verb == "predict":
                return self.model(ids, real).logits.float().softmax(-1)
            states = self.model.bert(ids, real).last_hidden_state
            return (states * real[..., None]).sum(1).float() / real.sum(1, keepdim=True)

    return Function().eval()


def export(verb: str, folder: str) -> None:
    """To ONNX, through ONNX Runtime's own optimizer for BERT."""
    import torch
    from onnxruntime.transformers.optimizer import optimize_model

    function, path = (
        torch_function(verb, folder, attn_implementation="eager"),
        f"{folder}/model.onnx",
    )
    ids, axes = torch.arange(16).reshape(2, 8), {0: "batch", 1: "length"}
    torch.onnx.export(
        *(function, (ids, ids.clamp(max=1)), path),
        input_names=["ids", "real"],
        dynamic_axes={"ids": axes, "real": axes},
        dynamo=False,
    )
    config = function.model.config
    optimize_model(path, "bert", config.num_attention_heads, config.hidden_size).save_model_to_file(
        path
    )


def peer(side: str, verb: str, folder: str) -> Callable[[list[str]], object]:
    """Texts sorted by length, in batches of equally many tokens."""
    import tokenizers

    tokenizer, budget = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json"), BATCH_TOKENS
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    if side == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(
            f"{folder}/model.onnx", providers=["CPUExecutionProvider"]
        )

        def compute(ids: np.ndarray, real: np.ndarray) -> np.ndarray:
            return session.run(None, {"ids": ids, "real": real})[0]
    else:
        import torch

        from benchmarks.torch_peer import DEVICE, compile_layers, inference_dtype

        function = torch_function(verb, folder, dtype=inference_dtype()).to(DEVICE)
        if side == "compiled":
            compile_layers(function.model, dynamic=True)
        budget *= 1 if DEVICE == "cpu" else 16

        @torch.inference_mode()
        def compute(ids: np.ndarray, real: np.ndarray) -> np.ndarray:
            return function(*(torch.from_numpy(x).to(DEVICE) for x in (ids, real))).cpu().numpy()

    def run(texts: list[str]) -> object:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        lengths = np.array([len(row) for row in rows])
        order, results, start = np.argsort(-lengths), [], 0
        while start < len(order):
            chosen = order[start : start + max(1, budget // lengths[order[start]])]
            real = np.arange(lengths[chosen[0]]) < lengths[chosen, None]
            ids = np.zeros(real.shape, int)
            ids[real] = np.concatenate([rows[i] for i in chosen])
            results.append(compute(ids, real.astype(int)))
            start += len(chosen)
        ordered = np.concatenate(results)[np.argsort(order)]
        return ordered.tolist() if verb == "predict" else ordered

    return run


def many(side: str, verb: str, folder: str, path: str) -> dict:
    """Times a call after the first, tokenizing included."""
    texts = Path(path).read_text(encoding="utf-8").split("\n")
    if side in ("torch", "onnx"):
        run = peer(side, verb, folder)
        return {"warm_up": seconds(run, texts[::5]), "seconds": seconds(run, texts)}
    import bert_jax
    from bert_jax.training.usage import forward_flops

    model = bert_jax.load(folder, side)
    lengths = (model.tokenizer.encode_ids(texts)[1] + 2).clip(max=512)
    (run := getattr(model, verb))(texts)
    flops = forward_flops(model.config, np.average(lengths, weights=lengths)) * int(lengths.sum())
    return {"seconds": seconds(run, texts), "flops": flops}


def singly(side: str, folder: str, path: str) -> dict:
    """The mean time of a call on one text, over texts of many lengths."""
    texts = Path(path).read_text(encoding="utf-8").split("\n")
    if side == "pipeline":
        run = pipeline(folder)
        run("A first text.")
    else:
        import bert_jax

        run = bert_jax.load(folder, side).warm_up().predict
    return {"ms": 1000 * np.mean([seconds(run, text) for text in texts])}


def once(folder: str, path: str) -> None:
    pipeline(folder)(Path(path).read_text(encoding="utf-8"))


def pipeline(folder: str) -> Callable[[str], object]:
    import transformers

    return transformers.pipeline("text-classification", folder, truncation=True, top_k=None)


def seconds(function: Callable, argument: object) -> float:
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
