"""`zsmil evaluate`, checked from the files that it writes."""

import shutil
from collections import defaultdict

import numpy as np
import pytest
from sklearn import metrics

import zsmil_core as zsmil
from tests import making
from tests.reference import rows
from zsmil_core.mil.metrics import MEASURES, balanced_accuracy, figure_of

QUICK = "--aggregator", "bgap", "--workers", 1


@pytest.fixture
def out(tmp_path):
    return tmp_path / "bags-zsmil"


def roles(out):
    found = defaultdict(lambda: defaultdict(list))
    for row in rows(out / "evaluation" / "splits.csv"):
        found[row["shots"], row["draw"]][row["role"]].append(row)
    return found


def values(some, column):
    return {row[column] for row in some}


def edit_sheet(tmp_path, change):
    table = [change(row) for row in rows(tmp_path / "labels.csv")]
    (tmp_path / "labels.csv").write_text("\n".join(",".join(row) for row in [table[0], *(r.values() for r in table)]))


def test_the_protocol_keeps_patients_apart_and_its_figures_equal_scikit_learns(zsmil_cli, tmp_path, out):
    source = making.write_cohort(tmp_path, 60, 2, ("A", "B", "C"))
    zsmil_cli("evaluate", *source, *QUICK, "--shots", "1,4", "--draws", 3, "--top-k", 2)
    draws = roles(out)
    for (shots, number), draw in draws.items():
        assert not values(draw["train"] + draw["pool"], "patient") & values(draw["test"], "patient")
        assert len(draw["test"]) == 36
        assert len(values(draw["train"], "patient")) == 3 * int(shots)
        assert sorted(row["label"] for row in draw["train"]) == sorted("ABC" * int(shots))
        assert values(draw["train"], "slide_id") <= values(draws["4", number]["train"], "slide_id")
    assert len({frozenset(values(draw["train"], "slide_id")) for draw in draws.values()}) == 6

    keys, held_out = ("method", "aggregator", "init", "shots", "draw"), rows(out / "evaluation" / "held-out.csv")
    table = rows(out / "draws.csv")
    assert list(table[0])[:6] == [*keys, "balanced_accuracy"]
    assert values(table, "aggregator") >= {"mean", "top-2", "bgap"}
    for row in table:
        own = [call for call in held_out if all(call[key] == row[key] for key in keys)]
        assert values(own, "slide_id") == values(draws[row["shots"], row["draw"]]["test"], "slide_id")
        truth, called = ([call[column] for call in own] for column in ("label", "prediction"))
        assert float(row["balanced_accuracy"]) == pytest.approx(
            metrics.balanced_accuracy_score(truth, called), abs=1e-6
        )
        assert float(row["f1"]) == pytest.approx(metrics.f1_score(truth, called, average="macro"), abs=1e-6)
    for line in rows(out / "evaluation" / "summary.csv"):
        own, plain = (
            np.array(
                [float(r["balanced_accuracy"]) for r in table if (r["aggregator"], r["shots"]) == (name, line["shots"])]
            )
            for name in (line["aggregator"], "mean")
        )
        assert [float(line["balanced_accuracy"]), float(line["balanced_accuracy_sd"])] == pytest.approx(
            [own.mean(), own.std(ddof=1)], abs=1e-5
        )
        assert float(line["gain"] or 0) == pytest.approx((own - plain).mean(), abs=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_weighted_measures_with_ties_equal_scikit_learns(classes):
    rng = np.random.default_rng(0)
    counts, targets, weights = rng.integers(1, 4, (80, classes)), rng.integers(classes, size=80), rng.random(80)
    p, about = counts / counts.sum(1, keepdims=True), {"sample_weight": weights}
    wanted = {
        "balanced_accuracy": metrics.balanced_accuracy_score(targets, p.argmax(1), **about),
        "auroc": metrics.roc_auc_score(targets, p[:, 1] if classes == 2 else p, multi_class="ovr", **about),
        "f1": metrics.f1_score(targets, p.argmax(1), average="macro", **about),
    }
    assert {name: measure(p, targets, weights) for name, measure in MEASURES.items()} == pytest.approx(wanted)


def test_intervals_hold_the_truth_and_count_patients():
    rng, targets, held = np.random.default_rng(0), np.arange(24) % 2, 0
    for _ in range(200):
        calls = np.eye(2)[np.where(rng.random(24) < 0.85, targets, 1 - targets)]
        figure = figure_of(balanced_accuracy, calls, targets, range(24))
        held += figure.low <= 0.85 <= figure.high
    assert held >= 184
    tripled = figure_of(balanced_accuracy, np.tile(calls, (3, 1)), np.tile(targets, 3), list(range(24)) * 3)
    assert tripled.high - tripled.low > 0.85 * (figure.high - figure.low)
    assert figure_of(balanced_accuracy, np.eye(2)[targets[:8]], targets[:8], range(8)).low < 0.75


def test_the_papers_tables_are_the_same_on_any_number_of_cores_and_resume(zsmil_cli, tmp_path, out):
    command = "evaluate", *making.write_cohort(tmp_path, 20), "--paper", "--shots", 1, "--draws", 2
    printed = zsmil_cli(*command, "--workers", 2)
    names = [line.split("|")[1].strip() for line in printed.split("All measures")[0].splitlines() if line[:1] == "|"]
    assert [name for name in names if name.strip("-")] == [
        *("Zero-shot (MI-Zero)", "Kaiming uniform", "Kaiming normal", "Xavier uniform", "Xavier normal", "ZS-MIL"),
        *("Zero-shot (MI-Zero)", "ZS-BGMP", "ZS-BGAP", "ZS-ABMIL", "ZS-TransMIL"),
    ]
    assert {role: len(some) for role, some in roles(out)["1", "0"].items()} == pytest.approx(
        {"train": 2, "pool": 9, "validation": 3, "test": 6}, abs=1
    )
    assert (out / "evaluation" / "accuracy.png").read_bytes().startswith(b"\x89PNG")
    first, stored = rows(out / "draws.csv"), sorted((out / ".zsmil-cache" / "draws").iterdir())
    stored[0].unlink()
    stored[1].write_bytes(stored[1].read_bytes()[:100])
    assert "14 heads of 16 were scored before" in zsmil_cli(*command, "--workers", 1)
    assert rows(out / "draws.csv") == first


def test_stored_draws_do_not_pass_for_those_of_other_inputs(zsmil_cli, tmp_path, out):
    command = "evaluate", *making.write_cohort(tmp_path), *QUICK, "--shots", 1, "--draws", 1, "--method", "zs-mil"
    zsmil_cli(*command)
    [before] = rows(out / "draws.csv")
    np.savez(tmp_path / "text.npz", prototypes=np.load(tmp_path / "text.npz")["prototypes"], classes=["B", "A"])
    assert "scored before" not in zsmil_cli(*command)
    assert float(before["auroc"]) > 0.8 > 0.3 > float(rows(out / "draws.csv")[0]["auroc"])
    assert [rows(path) for path in out.glob("history/*/draws.csv")] == [[before]]


def test_labels_that_mean_nothing_give_chance_though_each_patient_has_three_alike_bags(zsmil_cli, tmp_path, out):
    zsmil_cli(
        "evaluate",
        *making.write_cohort(tmp_path, 60, 3, signal=0),
        *QUICK,
        "--shots",
        "all",
        "--folds",
        3,
        "--draws",
        1,
    )
    assert all(abs(float(line["balanced_accuracy"]) - 0.5) < 0.15 for line in rows(out / "evaluation" / "summary.csv"))
    tested = [row["slide_id"] for draw in roles(out).values() for row in draw["test"]]
    assert len(tested) == len(set(tested)) == 180
    assert all(len(draw["train"]) == 120 for draw in roles(out).values())


def test_sites_are_held_out_and_one_that_gives_the_label_away_is_named(zsmil_cli, tmp_path, out):
    command = "evaluate", *making.write_cohort(tmp_path), "--method", "zero-shot", "--shots", 2
    assert "gives the label away" not in zsmil_cli(*command)
    edit_sheet(tmp_path, lambda row: row | {"site": row["site"] + row["label"]})
    assert "gives the label away" in zsmil_cli(*command)
    zsmil_cli(*command, "--split-by", "site")
    for draw in roles(out).values():
        assert not values(draw["train"] + draw["pool"], "site") & values(draw["test"], "site")
    edit_sheet(tmp_path, lambda row: row | {"site": row["label"]})
    assert "too few sites" in zsmil_cli(*command, "--split-by", "site", status=2)


def test_a_column_gives_the_split_or_the_folds(zsmil_cli, tmp_path, out):
    command = "evaluate", *making.write_cohort(tmp_path, 40, 2), "--method", "zero-shot", "--shots", 2, "--draws", 1
    zsmil_cli(*command, "--split-column", "site")
    assert [values(draw["test"], "site") for draw in roles(out).values()] == [{f"H{n}"} for n in range(5)]
    edit_sheet(tmp_path, lambda row: row | {"part": {"H0": "Test", "H1": "dev"}.get(row["site"], "Training")})
    zsmil_cli(*command, "--split-column", "part")
    [draw] = roles(out).values()
    assert (values(draw["test"], "site"), values(draw["pool"], "site")) == ({"H0"}, {"H2", "H3", "H4"})
    assert values(draw["unused"], "site") == {"H1"}
    edit_sheet(tmp_path, lambda row: row | ({"part": "train"} if row["slide_id"] == "s000-1" else {}))
    assert "s000-0 in test and s000-1 in train" in zsmil_cli(*command, "--split-column", "part", status=2)


@pytest.mark.parametrize("last", [20, 40])
def test_copies_of_a_slide_stay_together_and_may_not_differ_in_label(zsmil_cli, tmp_path, out, last):
    command = "evaluate", *making.write_cohort(tmp_path), "--method", "zero-shot", "--shots", 2, "--folds", 4
    bags = tmp_path / "bags"
    for number in range(10, last):
        shutil.copyfile(bags / f"s{number % 10:03d}-0.h5", bags / f"s{number:03d}-0.h5")
    assert f"Only {50 - last} of the 40 slides differ" in zsmil_cli(*command)
    for tested in (values(draw["test"], "slide_id") for draw in roles(out).values()):
        assert all((f"s{n % 10:03d}-0" in tested) == (f"s{n:03d}-0" in tested) for n in range(10, last))
    shutil.copyfile(bags / "s000-0.h5", bags / "s039-0.h5")
    assert "s000-0 and s039-0 are the same picture" in zsmil_cli(*command, status=2)


def test_a_damaged_bag_fails_alone(zsmil_cli, tmp_path, out):
    source = making.write_cohort(tmp_path)
    (tmp_path / "bags" / "s003-0.h5").write_text("cut short")
    assert "s003-0.h5 cannot be used" in zsmil_cli("evaluate", *source, *QUICK, "--shots", 1, "--draws", 1, status=1)
    assert len(rows(out / "evaluation" / "splits.csv")) == 39
    for number in range(1, 40, 2):
        (tmp_path / "bags" / f"s{number:03d}-0.h5").write_text("cut short")
    assert "No usable slide is labelled B. 20 slides failed" in zsmil_cli("evaluate", *source, status=2)


def test_without_text_heads_start_from_the_means(zsmil_cli, tmp_path, out):
    command = "evaluate", *making.write_cohort(tmp_path)[:3], "--shots", 8, "--draws", 2, "--workers", 1
    zsmil_cli(*command, "--aggregator", "bgap")
    assert all(row["init"] == "means" and float(row["auroc"]) > 0.8 for row in rows(out / "draws.csv"))
    assert "no zero-shot" in zsmil_cli(*command, "--method", "zero-shot", status=2)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("--shots", "16"), "A has 14 patients"),
        (("--shots", "4,x"), "--shots x"),
        (("--draws", "0"), "--draws 0"),
        (("--method", "zsmil"), "--method zsmil"),
        (("--aggregator", "abmil,clam"), "--aggregator clam"),
        (("--method", "zero-shot", "--init", "xavier-normal"), "--init is for zs-mil"),
        (("--paper", "--aggregator", "bgap"), "--paper fixes"),
        (("--folds", "30"), "is left for test"),
        (("--split-column", "fold"), "no such value"),
        (("--task", "rcc"), "--prototypes has A, B"),
    ],
)
def test_refusals(zsmil_cli, tmp_path, out, extra, message):
    assert message in zsmil_cli("evaluate", *making.write_cohort(tmp_path), "--shots", 1, *extra, status=2)
    assert not out.exists()


def test_a_saved_head_is_scored_without_its_training_patients(zsmil_cli, tmp_path, out):
    bags, _, sheet, *text = making.write_cohort(tmp_path, 40, 2, signal=0.15)
    (tmp_path / "few.csv").write_text("slide_id,case_id,label\ns000-0,p0,A\ns001-0,P1,B\n")
    zsmil_cli("train", bags, "--labels", tmp_path / "few.csv", *text)
    printed = zsmil_cli("predict", bags, "--labels", sheet, "--head", out / "head.safetensors")
    assert "s000-0, s000-1, s001-0, s001-1" in printed
    others = rows(out / "predictions.csv")[4:]
    accuracy = metrics.balanced_accuracy_score(*([row[key] for row in others] for key in ("label", "prediction")))
    score = rows(out / "scores.csv")[0]
    assert float(score["low"]) < float(score["value"]) == pytest.approx(accuracy, abs=1e-6)
    assert (score["slides"], score["patients"], score["left_out"]) == ("76", "38", "4")
    zsmil_cli("predict", bags, "--head", out / "head.safetensors")
    assert not (out / "scores.csv").exists()


def test_patients_known_on_one_side_only_are_still_left_out_or_the_gap_is_named(zsmil_cli, tmp_path, out):
    bags, _, sheet, *text = making.write_cohort(tmp_path, 6, 2)
    (tmp_path / "few.csv").write_text("slide_id,label\ns000-0,A\ns001-0,B\n")
    zsmil_cli("train", bags, "--labels", tmp_path / "few.csv", *text)
    predict = "predict", bags, "--labels", sheet, "--head", out / "head.safetensors"
    assert "of 8 labelled slides from patients new" in zsmil_cli(*predict)
    edit_sheet(tmp_path, lambda row: row | {"case_id": ""})
    assert "Patient ids are missing" in zsmil_cli(*predict)


def test_a_gain_from_few_slides_is_never_certain(zsmil_cli, tmp_path, out):
    source = making.write_cohort(tmp_path, 20, signal=1)
    np.savez(source[-1], prototypes=np.eye(16)[[-1, -2]] + 0.3 * np.eye(16)[:2], classes=["A", "B"])
    zsmil_cli("evaluate", *source, "--method", "anchored", "--shots", 4, "--draws", 2)
    line = rows(out / "evaluation" / "summary.csv")[-1]
    assert float(line["gain_low"]) < 0.35 < float(line["gain"]) == 0.5


def test_on_real_lung_bags_text_beats_a_random_start(shared, shared_tool, tmp_path):
    shared_tool("stand_in_task.py", shared / "data" / "bags" / "nsclc", tmp_path / "lung")
    cohort = zsmil.read_cohort(tmp_path / "lung", labels=tmp_path / "lung" / "labels.csv")
    protocol = zsmil.Protocol(shots=4, draws=3, method="zs-mil", init=["zero-shot", "kaiming-uniform", "xavier-normal"])
    lines = zsmil.evaluate(cohort, protocol, prototypes=tmp_path / "lung" / "strong.npz", workers=1).evaluation.lines
    text, *random = (line.mean["balanced_accuracy"] for line in lines[1:])
    assert text > max(random) + 0.1
