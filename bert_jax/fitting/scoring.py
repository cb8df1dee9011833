"""A run's held-out splits: scoring parameters on them, and telling users the result."""

from typing import Any

from jax.sharding import Mesh

from bert_jax.devices import hardware
from bert_jax.devices.sharding import place
from bert_jax.fitting.plan import Plan
from bert_jax.model.bert import Params
from bert_jax.rows.packing import without_held_out
from bert_jax.saved.bundle import Bundle
from bert_jax.system.console import say
from bert_jax.training.evaluation import Assessment, Evaluator
from bert_jax.training.writers import describe_metrics, describe_result


class Scoring:
    def __init__(self, plan: Plan, mesh: Mesh) -> None:
        self._plan, self._mesh, self._splits = plan, mesh, plan.dataset.splits
        rows = max(plan.rows_per_pass, hardware.inference_rows(plan.batching.row_length))
        self._evaluator = Evaluator(plan.objective, plan.learner.forward, mesh, rows)
        self._held_out = None
        if "eval" in self._splits:
            self._held_out = plan.task.scorer(plan.head, self._splits["eval"])

    @property
    def chooses_steps(self) -> bool:
        """Whether there is held-out data that the run does not train on."""
        return bool(self._held_out) and not self._plan.has_trial

    def prepare(self, params: Params) -> None:
        if self._held_out:
            self._evaluator.prepare(place(params, self._mesh), self._held_out)

    def held_out(self, params: Params) -> Assessment:
        assert self._held_out
        regimen = self._plan.regimen
        # Class weights move the probabilities on purpose.
        calibrating = regimen.recipe != "plain" and not regimen.class_weights
        found = self._evaluator(place(params, self._mesh), self._held_out, calibrating)
        return found._replace(scores=found.scores | self._held_out.baselines(self._splits["train"]))

    def test(self, model: Bundle) -> dict[str, Any]:
        scorer = self._plan.task.scorer(model.head, self._splits["test"])
        scores = self._evaluator(place(model.params, self._mesh), scorer).scores
        scores |= scorer.baselines(self._splits["train"])
        say(f"test: {describe_metrics(scores)}")
        return scores

    def reported(self, split: str, scores: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
        """Prints a final score beside those of simpler models, some of which are `known`."""
        plan, train = self._plan, self._splits["train"]
        rows = map(train.read, range(len(train.sizes)))
        if split == "eval" and plan.has_trial:
            rows = map(without_held_out, rows)
        simple = plan.task.scorer(plan.head, self._splits[split]).simple_models(rows) | known
        scores = scores | ({"baselines": simple} if simple else {})
        if "intervals" in scores:
            name = (
                "Test"
                if split == "test"
                else "Trial run's held-out"
                if plan.has_trial
                else "Held-out"
            )
            say(f"{name} {describe_result(scores, plan.regimen.metric)}")
        return scores
