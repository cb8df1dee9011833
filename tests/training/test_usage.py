import dataclasses

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from bert_jax.model.config import ModelConfig
from bert_jax.training.usage import forward_flops


def test_flops_equal_pytorchs_count_for_the_same_model():
    config, length = ModelConfig(500, 64, 3, 2, 160), 48
    stock = transformers.BertConfig(**dataclasses.asdict(config), attn_implementation="eager")
    model, ids = transformers.BertForMaskedLM(stock), torch.ones(1, length, dtype=torch.long)
    with FlopCounterMode(display=False) as counter:
        model(ids, labels=ids).loss.backward()
    ours = 3 * length * forward_flops(config, length, predicted=1)
    assert ours == pytest.approx(counter.get_total_flops())
