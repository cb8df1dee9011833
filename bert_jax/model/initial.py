"""The weights that training starts from. NumPy makes them: no compilation, alike on any device."""

import zlib

import numpy as np

from bert_jax.model.bert import Params, by_path, from_paths
from bert_jax.model.config import ModelConfig

_NEIGHBOURS = (-1, 1, -2, 2, -3, 3)
_VECTOR_LENGTH = 3
_USUAL_SPREAD = 0.03
_NEIGHBOUR_HEADS = 4  # in each layer; any others start random


def random_params(shapes: Params, config: ModelConfig, seed: int) -> Params:
    def draw(path: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 1:
            return np.full(shape, path.endswith("scale"), np.float32)
        random = np.random.default_rng([seed, zlib.crc32(path.encode())])
        return random.standard_normal(shape, np.float32) * config.initializer_range

    return from_paths({path: draw(path, leaf.shape) for path, leaf in by_path(shapes).items()})


def make_position_aware(encoder: Params, config: ModelConfig) -> None:
    """Edits random weights, in place, so that some heads already attend to a token's neighbours.

    From random weights BERT spends thousands of steps discovering which tokens are adjacent.
    Here the first hidden dimensions carry sinusoids of the position, and nothing else writes to
    them. Rotating a query by a fixed offset then makes it match the key of that neighbour.
    """
    size, frequencies = config.embedding_size or config.hidden_size, _frequencies(config)
    width = 2 * len(frequencies)

    embeddings = encoder["embeddings"]
    waves = np.exp(1j * np.outer(np.arange(config.max_position_embeddings), frequencies))
    embeddings["positions"][:] = 0
    embeddings["positions"][:, :width] = 2 * config.initializer_range * waves.view(float)
    embeddings["tokens"][:, :width] = embeddings["types"][:, :width] = 0
    if config.is_albert:
        projection = encoder["projection"]["kernel"]
        projection /= config.initializer_range * size**0.5  # keeps the scale of normed embeddings
        projection[:width] = projection[:, :width] = 0
        projection[:width, :width] = np.eye(width)

    scale = (0.35 * config.head_size**0.5) ** 0.5
    # What layers add must stay as small as in a small model. Otherwise it drowns both position
    # and token, and a deep model collapses to predicting word frequencies.
    narrower = min(1, 128 / config.hidden_size) ** 0.5
    shallower = min(1, 4 / config.num_hidden_layers) ** 0.5
    if config.is_albert:  # One layer, repeated, pushes the same way each time.
        shallower = min(1, 2 / config.num_hidden_layers)
    heads = min(_NEIGHBOUR_HEADS, config.num_attention_heads)
    for number in range(config.distinct_layers):
        parts = encoder[f"layer_{number}"]
        kernels = {name: part["kernel"] for name, part in parts.items() if "kernel" in part}
        kernels["value"] *= 2.5 * narrower
        kernels["attention_output"] *= 2.5 * narrower * shallower
        kernels["output"] *= narrower * shallower
        kernels["attention_output"][:, :width] = kernels["output"][:, :width] = 0
        for head in range(heads):
            offset = _NEIGHBOURS[(number * heads + head) % len(_NEIGHBOURS)]
            block = np.s_[:width, head * config.head_size : head * config.head_size + width]
            kernels["key"][block] += scale * np.eye(width)
            kernels["query"][block] += scale * _rotation(offset * frequencies)


def add_token_vectors(
    params: Params, config: ModelConfig, vectors: np.ndarray, counts: np.ndarray
) -> None:
    """Adds the directions of vectors of any width to a position-aware token table.

    `counts` are the tokens' own. The vectors end up far longer than random rows, so that the tied
    output layer can tell tokens apart at once, and the first, noisy updates do not wash them out.
    """
    embeddings = params["encoder"]["embeddings"]
    table = embeddings["tokens"][: len(vectors), 2 * len(_frequencies(config)) :]
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    shares = np.sqrt(counts) / np.sqrt(counts).sum()
    draws = np.random.default_rng(0).standard_normal((max(vectors.shape[1], table.shape[1]),) * 2)
    turn = np.linalg.qr(draws)[0][: vectors.shape[1], : table.shape[1]].astype(np.float32)
    vectors = (vectors - shares @ vectors).astype(np.float32) @ turn
    if spread := np.sqrt(shares @ np.square(vectors).sum(1)):
        table += vectors * (_VECTOR_LENGTH / spread)
        # Positions keep the weight that they had beside a random token and segment.
        embeddings["positions"] *= _VECTOR_LENGTH / (2 * table.shape[1]) ** 0.5
        embeddings["positions"] /= config.initializer_range or 1
    if "masked_lm" in params:
        # A large model silences a confident, random head by making all its states alike.
        caution = min(1, 2 / config.num_hidden_layers, 128 / config.hidden_size)
        params["masked_lm"]["norm"]["scale"] *= caution


def with_usual_embeddings(params: Params) -> Params:
    """The same function, with embeddings as small as published models', which the usual rates of
    fine-tuning can move. A norm follows the embeddings, and the head's norm makes up for them."""
    leaves = by_path(params)
    spread = leaves["encoder/embeddings/tokens"].std() or _USUAL_SPREAD
    factor = 2.0 ** round(np.log2(_USUAL_SPREAD / spread))  # A power of two rounds nothing.
    factors = {f"encoder/embeddings/{name}": factor for name in ("tokens", "positions", "types")}
    factors |= {f"masked_lm/norm/{name}": 1 / factor for name in ("scale", "bias")}
    return from_paths(leaves | {path: leaves[path] * factors[path] for path in factors})


def _frequencies(config: ModelConfig) -> np.ndarray:
    size = config.embedding_size or config.hidden_size
    return np.geomspace(2.2, 0.03, min(12, config.head_size // 2, size // 4))


def _rotation(angles: np.ndarray) -> np.ndarray:
    """The matrix that advances each (cosine, sine) pair of a row vector by its angle."""
    quarter_turn = np.array([[0, 1], [-1, 0]])
    cosines, sines = np.diag(np.cos(angles)), np.diag(np.sin(angles))
    return np.kron(cosines, np.eye(2)) + np.kron(sines, quarter_turn)
