import numpy as np
import pytest
import torch
import transformers

from bert_jax.inference.encoder import Model
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import make_position_aware, random_params
from bert_jax.saved.bundle import Bundle
from bert_jax.tasks.pretrain import LanguageModel


def test_a_position_aware_start_attends_to_neighbours_in_stock_bert(tokenizer, documents, tmp_path):
    config, task = ModelConfig(tokenizer.vocab_size, 128, 2, 2, 512), LanguageModel(tokenizer)
    params = random_params(task.parameter_shapes(config), config, 0)
    make_position_aware(params["encoder"], config)
    Bundle(config, task, params).save(tmp_path / "model")

    model = transformers.BertModel.from_pretrained(tmp_path / "model", attn_implementation="eager")
    ids = torch.tensor([tokenizer.encode(" ".join(documents[:9])).ids[:200]])
    attention = torch.cat(model(ids, output_attentions=True).attentions, 1)[0]
    offsets = (attention.argmax(-1).numpy() - np.arange(200))[:, 3:-3]
    assert (offsets == np.array([[-1], [1], [-2], [2]])).mean() > 0.95


@pytest.mark.parametrize("albert", [{}, {"model_type": "albert", "embedding_size": 128}])
def test_tokens_stay_distinct_through_twelve_wide_layers(tokenizer, documents, albert):
    config, task = ModelConfig(tokenizer.vocab_size, **albert), LanguageModel(tokenizer)
    params = random_params(task.parameter_shapes(config), config, 0)
    make_position_aware(params["encoder"], config)
    states = Model(Bundle(config, task, params), "float32").hidden_states(documents[0])
    first, last = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in states[[0, -1]])
    assert (first * last).sum(-1).mean() > 0.7 > (last @ last.T).mean()
