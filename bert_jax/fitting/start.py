"""The weights that a run begins with, and what they ask of the learning rate."""

import re
from dataclasses import dataclass

from bert_jax.config import Settings
from bert_jax.devices.hosts import from_leader
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import add_token_vectors, make_position_aware, random_params
from bert_jax.rows.shards import Shards
from bert_jax.saved.bundle import Bundle
from bert_jax.system.console import say
from bert_jax.tasks.common.objective import EncoderObjective


@dataclass(frozen=True)
class EncoderStart:
    objective: EncoderObjective
    config: ModelConfig
    settings: Settings
    train: Shards

    def params(self, shapes: Params, pretrained: Bundle | None) -> Params:
        """`pretrained` is what `init_from` or `init_vectors` names."""
        if pretrained and self.settings.init_from:
            heads = self._drawn(shapes | {"encoder": {}})  # The encoder would be drawn in vain.
            return self._with_parts_of(pretrained, heads, shapes)
        params = self._drawn(shapes)
        self._inform(params, pretrained)
        return params

    def rate_share(self, path: str) -> float:
        """A parameter's learning rate, as a multiple of the run's."""
        if self.objective.linear_start and not path.startswith("encoder"):
            # Fitted weights are far larger than random ones. The pooler only standardises.
            return 10 if path.startswith("classifier") else 0
        # Early on, all layers' outputs push every token the same way. At the full rate they would
        # add up to erase the counted vectors before the head has learned to read them.
        adds_to_states = re.search(r"layer_\d+/.*(output/|norm/bias)", path)
        if self.settings.train.start == "counted" and adds_to_states:
            return min(1, 2 / self.config.num_hidden_layers)
        return 1

    def _drawn(self, shapes: Params) -> Params:
        params = random_params(shapes, self.config, self.settings.train.seed)
        self.objective.initialize(params, self.settings, self.train)
        return params

    def _with_parts_of(self, pretrained: Bundle, fresh: Params, shapes: Params) -> Params:
        given, taken = pretrained.params, {}
        for part in (part for part in given if part in shapes):
            start = self.objective.inherited(
                part, pretrained.head, given[part], fresh.get(part, {})
            )
            if start is not None:
                taken[part] = start
        for parts, fate in ((fresh, "New, not in init_from"), (given, "Unused from init_from")):
            if left := [part for part in parts if part not in taken]:
                say(f"{fate}: {', '.join(left)}")
        return fresh | taken

    def _inform(self, params: Params, vectors: Bundle | None) -> None:
        """Gives a random encoder what `train.start` lets it know beforehand."""
        kind, shards = self.settings.train.start, self.train
        if kind != "random":
            make_position_aware(params["encoder"], self.config)
        if vectors:
            table = vectors.params["words"]["table"][: len(shards.token_counts)]
        elif kind == "counted":
            from bert_jax.rows.cooccurrence import token_vectors  # It imports scikit-learn.

            table = from_leader(token_vectors(shards))
        else:
            return
        add_token_vectors(params, self.config, table, shards.token_counts)
