from bert_jax.training.regimen import Regimen


def regimen(**keys):
    """For tests that build an optimizer without planning a run."""
    usual = {"batch_size": 1, "eval_every": 1, "dropout": False, "attention_dropout": False}
    return Regimen(**usual | {"optimizer": "adamw", "weight_decay": 0} | keys)
