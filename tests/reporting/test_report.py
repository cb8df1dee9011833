import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import lxml.html
import pytest

from bert_jax.reporting import charts
from bert_jax.reporting.curves import Curve, curves_by_name
from bert_jax.reporting.runs import read_runs

STORED = Path(__file__).parents[1] / "stored" / "version-2-pretrain" / "run"
LABELS = {"긍정": {"f1": 0.75, "support": 4}, "부정": {"f1": 0.5, "auc": 0.25, "support": 2}}
SCORES = {
    "loss": 0.5,
    "made_up": 0.625,
    "copying": {"made_up": 0.125},
    "confusion": {"긍정": {"긍정": 3, "부정": 1}, "부정": {"긍정": 0, "부정": 2}},
    "per_class": LABELS,
}


def line(step, **more):
    return {"step": step, "loss": 1 / step, "tokens": 100 * step, "tokens_per_second": 50.0} | more


def make_run(folder, scores=SCORES, config=None, lines=None, summary=None, mistakes=None):
    """A run of 20 steps. `summary=False` leaves it unfinished."""
    known = {"planned_steps": 20, "data": {"train": {"examples": 1234, "lengths": {"max": 9}}}}
    files = {
        "run.json": {"format_version": 2, "settings": {}} | known,
        "config.json": {"task": "new", "train": {"metric": "made_up", "seed": 0}} | (config or {}),
        "model/config.json": {},
    }
    if summary is not False:
        files["summary.json"] = known | {"steps": 20, "eval": scores} | (summary or {})
    if mistakes:
        files["mistakes.json"] = {"step": 20, "mistakes": mistakes}
    (folder / "model").mkdir(parents=True)
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    lines = [line(10), line(20, eval=scores)] if lines is None else lines
    (folder / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    return folder


@pytest.fixture
def report(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        path = Path(command("report", *arguments).out.strip())
        return lxml.html.fromstring(path.read_text(encoding="utf-8"))

    return run


def texts(page, path):
    return [" ".join(node.text_content().split()) for node in page.xpath(path)]


def rows(page, container):
    return [texts(row, "th|td") for row in page.xpath(f"//*[{container}]//tbody/tr")]


def test_a_real_run_shows_its_result_curves_and_audit(report, toy_run):
    page = report(toy_run, "--output", "page.html")
    summary = json.loads((toy_run / "summary.json").read_text())
    assert texts(page, "//*[@class='state']") == ["Finished after 20 steps"]
    assert ["loss", f"{summary['eval']['loss']:.4f}"] in rows(page, "@id='scores'")
    assert ["tokens", *(f"{x['tokens']:,}" for x in summary["data"].values())] in rows(
        page, "@id='data'"
    )
    drawn = {*texts(page, "//figcaption")}
    assert drawn >= {"loss", "learning_rate", "tokens_per_second", "masked_lm_accuracy"}
    assert not drawn & {"tokens", "examples"}


def test_a_run_of_the_first_release_is_reported_without_jax(tmp_path):
    arguments = ["-X", "importtime", "-m", "bert_jax.report", STORED, "--output", tmp_path / "x"]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    assert "jax" not in done.stderr.split() and "jinja2" in done.stderr.split()
    assert "4.0578" in (tmp_path / "x").read_text(encoding="utf-8")


def test_scores_are_shown_by_their_shape_whatever_their_names(report, tmp_path):
    page = report(make_run(tmp_path / "run", summary={"test": {"made_up": 0.5}}))
    assert texts(page, "//*[@class='headline']") == [
        "0.6250 held-out made_up",
        "0.5000 test made_up",
    ]
    assert rows(page, "@id='scores'")[1:] == [
        ["made_up", "0.6250", "0.5000"],
        ["copying.made_up", "0.1250", "–"],
    ]
    assert rows(page, "@class='confusion'") == [["긍정", "3", "1"], ["부정", "0", "2"]]
    assert rows(page, "@class='per-label'") == [
        ["긍정", "0.7500", "4", "–"],
        ["부정", "0.5000", "2", "0.2500"],
    ]


def test_of_many_labels_the_worst_are_kept_and_no_count_is_lost(report, tmp_path):
    per_class = {f"c{n}": {"recall": 0.0, "support": 1} for n in range(10_000)}
    per_class["c9000"] = {"recall": 0.5, "support": 80}
    confusion = {f"c{a}": {f"c{b}": 1 for b in range(100)} for a in range(100)}
    confusion["c98"]["c99"] = 501
    page = report(make_run(tmp_path / "run", {"per_class": per_class, "confusion": confusion}))
    labels, matrix = rows(page, "@class='per-label'"), rows(page, "@class='confusion crowded'")
    assert len(labels) == 50 and labels[0][0] == "c9000"
    assert len(matrix) == 20 and matrix[-2][0] == "c98" and sum(map(int, matrix[-2][1:])) == 600


def test_a_killed_run_shows_its_audit_and_latest_scores(report, tmp_path):
    lines = [line(5, eval={"made_up": 0.25}), line(10, eval=SCORES), line(15)]
    run = make_run(tmp_path / "run", lines=lines, summary=False)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 20, "lo')
    page = report(run)
    assert texts(page, "//*[@class='state unfinished']") == ["Unfinished at step 15 of 20"]
    assert texts(page, "//*[@class='headline']") == ["0.6250 held-out made_up"]
    assert rows(page, "@id='data'") == [["examples", "1,234"], ["lengths.max", "9"]]


def test_a_run_that_has_only_begun_shows_what_was_asked_for(report, tmp_path):
    (tmp_path / "run.json").write_text('{"settings": {"train.seed": 7}}')
    page = report(".")
    assert texts(page, "//h1|//*[@class='state unfinished']") == [
        tmp_path.name,
        "Unfinished: no step logged yet",
    ]
    assert rows(page, "@id='config'") == [["train.seed", "7"]]


def test_an_extended_run_does_not_show_its_old_summary(report, tmp_path):
    lines = [line(10, eval=SCORES), line(15, eval={"made_up": 0.875})]
    page = report(make_run(tmp_path / "run", lines=lines, summary={"steps": 10}))
    assert texts(page, "//*[@class='state unfinished']") == ["Unfinished at step 15 of 20"]
    assert texts(page, "//*[@class='headline']") == ["0.8750 held-out made_up"]


def test_runs_side_by_side_show_only_the_keys_that_differ(report, tmp_path):
    make_run(tmp_path / "a" / "run")
    make_run(tmp_path / "b" / "run", {"other": 0.5}, {"train": {"metric": "made_up", "seed": 1}})
    page = report("a/run", "b/run")
    assert texts(page, "//article//h3") == ["a/run", "b/run"]
    assert rows(page, "@id='differences'") == [["train.seed", "0", "1"]]
    assert ["other", "–", "0.5000"] in rows(page, "@id='scores'")
    assert (tmp_path / "report.html").exists()


def test_mistakes_mark_the_words_that_differ(report, tmp_path):
    mistake = {"where": "a.txt, line 3", "text": "나는집에간다", "pair": None, "severity": 0.5}
    mistake |= {"expected": "나는 집에 간다", "predicted": "나는 집에간다"}
    page = report(make_run(tmp_path / "run", mistakes=[mistake] * 12))
    assert len(page.xpath("//li")) == 12
    assert texts(page, "(//li)[1]//dd") == ["나는 집에 간다", "나는 집에간다"]
    assert texts(page, "(//li)[1]//mark") == ["집에 간다", "집에간다"]


def test_throughput_is_that_of_each_interval(tmp_path):
    # Each step has 100 tokens. The first is not timed; the others take 1, 1 and 4 seconds.
    means = {1: 0.0, 2: 100.0, 3: 100.0, 4: 50.0}
    run = make_run(tmp_path, lines=[line(n, tokens_per_second=x) for n, x in means.items()])
    [curve] = curves_by_name(read_runs([run]))["tokens_per_second"]
    assert curve.points == [(2, 100), (3, 100), (4, 25)]


def test_a_long_curve_is_thinned_and_keeps_its_spike(tmp_path):
    lines = [line(step) for step in range(50, 1_000_001, 50)]
    lines[12_345]["loss"], lines[7]["loss"] = 9.0, float("nan")
    [curve] = curves_by_name(read_runs([make_run(tmp_path, lines=lines)]))["loss"]
    assert len(curve.points) < 500 and (617_300, 9.0) in curve.points
    assert (curve.points[0][0], curve.points[-1][0]) == (50, 1_000_000)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.31, 0.68], "0.3 0.4 0.5 0.6 0.7"),
        ([-0.15, 0.25], "-0.2 -0.1 0 0.1 0.2 0.3"),
        ([0.0, 3e-5], "0 1e-5 2e-5 3e-5"),
        ([10.0, 48_000.0], "0 10k 20k 30k 40k 50k"),
        ([0.0], "0 0.2"),
    ],
)
def test_ticks_are_round_and_span_the_values(values, labels):
    axis = charts.value_axis([Curve(0, False, list(enumerate(values)))], from_zero=False)
    assert " ".join(label for _, label in axis.ticks) == labels


def test_a_report_replaces_an_earlier_one_and_no_other_file(command, tmp_path):
    run, other = make_run(tmp_path / "first"), make_run(tmp_path / "second")
    page = run / "report.html"
    assert command("report", run).out == f"{page}\n"
    command("report", other, "--output", page)
    assert "<h1>second</h1>" in page.read_text(encoding="utf-8")
    page.write_text("<!doctype html>my notes")
    for output in (page, other):
        with pytest.raises(SystemExit, match="is not a bert-jax report"):
            command("report", run, "--output", output)
    assert page.read_text() == "<!doctype html>my notes"


@pytest.mark.parametrize("path", [STORED / "model", STORED / "run.json", STORED / "absent"])
def test_what_is_not_a_run_is_a_short_error(report, path):
    with pytest.raises(SystemExit, match="is not a bert-jax run"):
        report(path, "--output", "page.html")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_a_browser_hostile_text_stays_text_and_nothing_is_referred_to(command, tmp_path):
    evil = "한글\"'></title></style></svg><script>document.title=1</script><img src=x>&lt;{{7*7}}"
    name = '실험"><img src=x>'
    scores = {evil: 0.5, "confusion": {evil: {evil: 1}}, f"per_{evil}": {evil: {evil: 0.5}}}
    mistake = dict.fromkeys(("where", "text", "pair", "expected", "predicted"), evil)
    config = {"init_from": evil, "data": {"label": evil}, "train": {"metric": evil}}
    run = make_run(tmp_path / name, scores, config, mistakes=[mistake | {"severity": 1.0}])
    command("report", run, make_run(tmp_path / "plain"), "--output", output := tmp_path / "x.html")

    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", output.as_uri()]
    dom = subprocess.run(["chromium", *flags], capture_output=True, check=True, timeout=60).stdout
    page = lxml.html.fromstring(dom.decode())

    assert not page.xpath("//script|//img|//link|//iframe|//object|//@src|//@href")
    assert not any(word in page.xpath("string(//style)") for word in ("url(", "@import"))
    assert page.xpath("//meta[@http-equiv]/@content")[0].startswith("default-src 'none';")
    assert texts(page, "//head/title") == [f"{name}, plain · bert-jax report"]
    assert f"{name}, held-out" in texts(page, "//svg//title")
    assert f"{evil} by step" in page.xpath("//svg/@aria-label")
    assert texts(page, "//li//*[contains(@class, 'text')]|//li//bdi") == [evil] * 5
    assert ["data.label", evil, "–"] in rows(page, "@id='differences'")
    assert [evil, "1"] in rows(page, "@class='confusion'")
    assert [evil, "0.5000"] in rows(page, "@class='per-label'")
