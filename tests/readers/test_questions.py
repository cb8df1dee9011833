import json

import pytest

from bert_jax.errors import UserError

CONTEXT = "Ann met Bob. Later Ann left [1]."


def squad(*answers, indent=None):
    questions = [
        {"id": "q1", "question": "Who left?", "answers": list(answers)},
        {"id": "q2", "question": "Why?", "answers": [], "is_impossible": True},
    ]
    article = {"title": "Ann", "paragraphs": [{"context": f"  {CONTEXT}", "qas": questions}]}
    return json.dumps({"version": "v2.0", "data": [article]}, indent=indent)


def rows(**cells):
    row = {"id": "q1", "question": "Who left?", "context": CONTEXT}
    return json.dumps(row | cells) + "\n" + json.dumps(row | {"id": "q2", "question": "Why?"})


@pytest.mark.parametrize(
    "content",
    [
        squad({"text": "Ann", "answer_start": 21}),
        squad({"text": " Ann", "answer_start": 17}, indent=2),
        rows(answers={"text": ["Ann"], "answer_start": [19]}),
        rows(answer="Ann", answer_start=18),
        "id,question,context,answer,answer_start\n"
        f"q1,Who left?,{CONTEXT},Ann,19.0\nq2,Why?,{CONTEXT},,\n",
    ],
)
def test_answers_point_at_the_nearest_occurrence(inputs_of, content):
    inputs = inputs_of(content, "question", "class", keep=["id"])
    assert [(*one[:3], one.kept) for one in inputs] == [
        ("Who left?", CONTEXT, (("Ann", 19),), ("q1",)),
        ("Why?", CONTEXT, (), ("q2",)),
    ]
    unlabelled = inputs_of(content, "question", trained=inputs.columns)
    assert [one[:3] for one in unlabelled] == [
        ("Who left?", CONTEXT, None),
        ("Why?", CONTEXT, None),
    ]


@pytest.mark.parametrize(
    ("answer", "found"),
    [("Ann", (("Ann", 0),)), ("[1]", (("[1]", 28),)), (["Bob", "met"], (("Bob", 8), ("met", 4)))],
)
def test_an_answer_needs_no_offset(inputs_of, answer, found):
    assert next(iter(inputs_of(rows(answer=answer), "question", "class"))).label == found


def test_questions_need_no_answers_for_prediction(inputs_of):
    assert [one.pair for one in inputs_of(rows(), "question")] == [CONTEXT] * 2
    assert [one[:2] for one in inputs_of(f"Who?\t{CONTEXT}\n", "question")] == [("Who?", CONTEXT)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (squad({"text": "Eve", "answer_start": 0}), "question q1: the answer 'Eve' is not in"),
        (rows(answer="Eve"), "line 1: the answer 'Eve' is not in"),
        (rows(), "answers cannot be found.*--label"),
        ('{"data": [{"paragraphs": [{"qas": [{}]}]}]}', "not laid out as SQuAD"),
        ("Who left?\n", "plain text"),
    ],
)
def test_broken_questions_are_reported(inputs_of, content, message):
    with pytest.raises(UserError, match=message):
        list(inputs_of(content, "question", "class"))
