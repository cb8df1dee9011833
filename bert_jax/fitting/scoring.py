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
from bert_jax.tasks.common.scorer import Scorer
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
        return self._reported("Test", scores, self._simple_models(scorer, for_trial=False))

    def report_held_out(
        self, scores: dict[str, Any], linear_head: dict[str, float]
    ) -> dict[str, Any]:
        assert self._held_out
        has_trial = self._plan.has_trial
        simple = self._simple_models(self._held_out, has_trial)
        simple |= {"linear_head": linear_head} if linear_head else {}
        return self._reported("Trial run's held-out" if has_trial else "Held-out", scores, simple)

    def _simple_models(self, scorer: Scorer, for_trial: bool) -> dict[str, dict[str, float]]:
        train = self._splits["train"]
        rows = map(train.read, range(len(train.sizes)))
        return scorer.simple_models(map(without_held_out, rows) if for_trial else rows)

    def _reported(
        self, name: str, scores: dict[str, Any], simple: dict[str, Any]
    ) -> dict[str, Any]:
        """Prints a final score beside those of simpler models, and returns all together."""
        scores = scores | ({"baselines": simple} if simple else {})
        if "intervals" in scores:
            say(f"{name} {describe_result(scores, self._plan.regimen.metric)}")
        return scores
