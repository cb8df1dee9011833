"""What reads the encoder's states."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from bert_jax.model.kernels.matmul import matmul
from bert_jax.model.kernels.vocabulary_loss import vocabulary_loss
from bert_jax.model.layers import Block, activate


class Pooler(Block):
    @nn.compact
    def __call__(self, first_states: Array) -> Array:
        return jnp.tanh(self.dense("dense", first_states, self.config.hidden_size))


class Classifier(Block):
    @nn.compact
    def __call__(self, x: Array, classes: int) -> Array:
        """Logits in float32: the head is too small for lower precision to gain anything."""
        kernel, bias = self.weight("kernel", x.shape[-1], classes), self.weight("bias", classes)
        return jnp.matmul(x.astype(jnp.float32), kernel, precision="highest") + bias


class MaskedLM(Block):
    """Predicts tokens through the transposed embedding table, [V, H]."""

    @nn.compact
    def transform(self, x: Array, table: Array) -> tuple[Array, Array]:
        x = activate(self.dense("dense", x.reshape(-1, x.shape[-1]), table.shape[1]), self.config)
        return self.norm("norm", x), self.weight("bias", len(table))

    def logits(self, x: Array, table: Array) -> Array:
        hidden, bias = self.transform(x, table)
        logits = matmul(hidden, table, self.kernels.precision, True) + bias
        return logits.reshape(*x.shape[:-1], -1)

    def loss(self, x: Array, table: Array, targets: Array) -> tuple[Array, Array]:
        """Each position's loss, and whether it was predicted right."""
        hidden, bias = self.transform(x, table)
        loss, right = vocabulary_loss(hidden, table, bias, targets.ravel(), self.kernels.precision)
        return loss.reshape(targets.shape), right.reshape(targets.shape)
