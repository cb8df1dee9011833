import pytest
import torch
import transformers

import bert_jax
from bert_jax import UserError

PRICES = {"for": 100_000, "class": 250_000, "return": 400_000}


@pytest.mark.slow
def test_values_come_in_the_targets_own_units_here_and_in_transformers(fine_tune, sentences):
    rows = [
        f"{sentences(cue)};{price};{str(price / -1e6).replace('.', ',')}"
        for cue, price in [*PRICES.items()] * 150
    ]
    workdir, summary = fine_tune(
        "regress", "\n".join(["text;price;loss", *rows]), data__label="price,loss"
    )
    assert (
        summary["eval"]["pearson"] > 0.98
        and summary["eval"]["per_target"]["price"]["rmse"] < 20_000
    )

    text = "the name of a class"
    saved, checkpoint = (
        bert_jax.load(workdir, "float32", step).predict(text)["values"] for step in (None, 200)
    )
    assert saved == pytest.approx({"price": 250_000, "loss": -0.25}, rel=0.1)
    assert checkpoint == pytest.approx(saved, rel=0.1)
    inputs = transformers.AutoTokenizer.from_pretrained(workdir / "model")(
        text, return_tensors="pt"
    )
    with torch.no_grad():
        logits = transformers.AutoModelForSequenceClassification.from_pretrained(workdir / "model")(
            **inputs
        ).logits
    assert list(saved.values()) == pytest.approx(logits[0].tolist(), rel=1e-4)


@pytest.mark.parametrize(
    ("cell", "message"), [("high", "not a number"), ("inf", "not a number"), ("1,234", "thousands")]
)
def test_a_target_that_is_no_plain_number_is_located(fine_tune, cell, message):
    rows = [f"text number {number}\t{cell if number == 20 else number}" for number in range(30)]
    with pytest.raises(UserError, match=f"data, line 22: .*{message}"):
        fine_tune("regress", "\n".join(["text\tscore", *rows]))


def test_a_stock_regressor_is_recognised(stock_model):
    reference, folder = stock_model("BertForSequenceClassification", num_labels=1)
    model = bert_jax.load(folder, "float32")
    expected = reference(torch.tensor([model.tokenizer.encode("a text").ids])).logits.item()
    assert model.predict("a text") == {"value": pytest.approx(expected, abs=1e-5)}
