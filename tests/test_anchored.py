"""The anchored head: its closed forms against plain arithmetic, and what it promises on drawn features."""

import numpy as np
import pytest
import torch
from scipy.stats import hmean, multivariate_normal
from sklearn.metrics import roc_auc_score

import zsmil_core as zsmil
from tests import making, reference
from tests.reference import rows
from tests.test_aggregators import head_of, vectors
from tests.test_other_tools import h5
from zsmil_core.mil.anchored.learning import learn
from zsmil_core.mil.anchored.pooling import Population
from zsmil_core.mil.anchored.posterior import Posterior
from zsmil_core.mil.anchored.prior import priors_for
from zsmil_core.mil.task import load_task, task_from_classes
from zsmil_core.mil.uncertainty import conformal, possible

AXES = np.eye(24)
A, B, NORMAL, INK, IMAGE, TEXT = AXES[:6]


def made_up(classes, count=12):
    rng, targets = np.random.default_rng(classes), np.arange(count) % classes
    slides = rng.normal(size=(40, 3, 6))
    slides[:count, 1, :classes] += 2 * np.eye(classes)[targets]
    return priors_for(Population(slides, np.diag(rng.random(6))), np.eye(6)[:classes], classes), slides, targets


def by_the_book(priors, pooled, targets, weights, asked):
    """Gaussian-process regression for every hypothesis, averaged by its marginal likelihood."""
    classes, odds, means = targets.max() + 1, [], []
    labels = (classes * np.eye(classes)[targets] - 1) / np.sqrt(classes - 1)
    for at, prior in enumerate(priors):
        x, new = pooled[:, at] - prior.centre, asked[:, at] - prior.centre
        metric = prior.basis @ prior.basis.T
        for h, trust in enumerate(prior.trust):
            kernel, across = (prior.correction[h] * z @ metric @ x.T + prior.offset_variance[h] for z in (x, new))
            kernel += np.diag(prior.noise[h] / weights)
            misses = labels - trust * x @ prior.text - prior.offset[h]
            odds.append(prior.log_odds[h] + (classes - 1) * multivariate_normal(cov=kernel).logpdf(misses.T).mean())
            means.append(trust * new @ prior.text + prior.offset[h] + across @ np.linalg.solve(kernel, misses))
    belief = np.exp(np.array(odds) - max(odds))
    return np.tensordot(belief, means, 1) / belief.sum()


@pytest.mark.parametrize("without", [None, [0], [3, 4]])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_posterior_and_leaving_out_equal_a_plain_refit(classes, without):
    priors, slides, targets = made_up(classes, 11)
    weights, kept = (
        hmean(np.bincount(targets)) / np.bincount(targets)[targets],
        np.setdiff1d(np.arange(11), without or []),
    )
    ours = Posterior(priors, slides[:11], targets).classifier(without).logits(slides[11:])
    wanted = by_the_book(priors, slides[kept], targets[kept], weights[kept], slides[11:])
    assert np.allclose(ours / np.abs(ours).mean(), wanted / np.abs(wanted).mean(), atol=1e-6)


def test_a_patient_weighs_the_same_however_many_outlines_and_outlines_are_never_scored():
    priors, slides, targets = made_up(2)
    whole = np.arange(1, 12)
    once = learn(priors, slides[:12], targets, np.arange(12), whole)
    many = np.r_[np.arange(12), [0] * 30]
    often = learn(priors, slides[many], targets[many], many, whole)
    assert np.allclose(often.classifier.weight, once.classifier.weight)
    assert often.held_out.shape == (11, 2)
    assert learn(priors, slides[:12], targets, np.arange(12), np.array([0, 1, 3])).held_out is None


@pytest.mark.parametrize(("count", "wanted", "level"), [(2, 0.8, 2 / 3), (4, 0.95, 0.8), (9, 0.9, 0.9), (30, 0.8, 0.8)])
def test_conformal_sets_cover_each_class_at_the_level_that_the_labels_support(count, wanted, level):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        p = rng.dirichlet([1, 1, 1], (count + 20, 3))  # [slides, true class, probabilities]
        found, least = conformal(p[:count].reshape(-1, 3), np.tile(range(3), count), np.arange(3 * count), wanted)
        covered.append(np.diagonal(possible(p[count:], least), axis1=1, axis2=2).mean(0))
    assert found == pytest.approx(level)
    assert (np.mean(covered, 0) > level - 0.03).all()
    assert np.mean(covered) < level + 0.1


@pytest.mark.parametrize("aggregator", ["bgap", "bgmp", "abmil"])
def test_the_papers_heads_split_their_logits_by_tile(aggregator):
    probabilities, _, evidence, *_ = head_of(aggregator)(torch.from_numpy(vectors(50)))
    assert torch.allclose(evidence.sum(0).softmax(0), probabilities, atol=1e-5)


def write_slides(folder, lesions, share=0.02, tiles=400):
    """Normal tissue with a lesion, or none, on each slide's first tiles. Tiles and text each share a direction."""
    rng = np.random.default_rng(0)
    for number, lesion in enumerate(lesions):
        kinds = np.tile(NORMAL, (tiles, 1))
        kinds[: round(share * tiles)] = NORMAL if lesion is None else lesion
        features = IMAGE + 0.5 * kinds + rng.normal(0, 0.04, 24) + rng.normal(0, 0.05, kinds.shape)
        h5(
            folder / "bags" / f"s{number:02d}.h5",
            features=features,
            coords=256 * np.stack(np.divmod(range(tiles), 20), 1),
        )


@pytest.fixture
def run(zsmil_cli, tmp_path):
    def call(classes, labels=(), *extra, background=(NORMAL, INK), status=0):
        arrays = {"prototypes": TEXT + np.array(list(classes.values())), "background": TEXT + np.array(background)}
        np.savez(tmp_path / "text.npz", classes=list(classes), **arrays)
        lines = (f"s{number:02d},P{number},{label}\n" for number, label in enumerate(labels))
        (tmp_path / "labels.csv").write_text("slide_id,patient,label\n" + "".join(lines))
        sheet = ("--labels", tmp_path / "labels.csv") if labels else ()
        given = "--prototypes", tmp_path / "text.npz", "--out", tmp_path / "out"
        return zsmil_cli("run", tmp_path / "bags", *given, *sheet, *extra, status=status)

    return call


def measured(tmp_path, slide, name):
    return np.array(
        [t["properties"]["measurements"][f"zsmil: {name}"] for t in reference.heatmap(tmp_path / "out", slide)]
    )


def red(tmp_path, slide):
    return np.array([t["properties"]["color"][2] < 150 for t in reference.heatmap(tmp_path / "out", slide)])


def calls(tmp_path):
    return [row["prediction"] for row in rows(tmp_path / "out" / "predictions.csv")]


@pytest.mark.parametrize("labels", [(), "AB", "AB" * 4])
def test_small_lesions_are_called_and_lit_with_or_without_labels_and_a_slide_with_none_stays_cold(
    run, tmp_path, labels
):
    write_slides(tmp_path, [A, B] * 10 + [None])
    run({"A": A, "B": B}, labels)
    assert calls(tmp_path)[:20] == list("AB" * 10)
    lesion = np.arange(400) < 8
    assert roc_auc_score(lesion, measured(tmp_path, "s19", "attention")) > 0.99
    assert np.array_equal(red(tmp_path, "s19"), lesion)
    assert not red(tmp_path, "s20").any()
    assert (measured(tmp_path, "s19", "B")[lesion] > 0).all()
    for row in rows(tmp_path / "out" / "predictions.csv")[-3:]:
        difference = (measured(tmp_path, row["slide_id"], "A") - measured(tmp_path, row["slide_id"], "B")).sum()
        assert float(row["p_A"]) == pytest.approx(1 / (1 + np.exp(-difference)), abs=1e-4)
    assert "no tissue looks like any class" in row["review_reason"]
    assert ("unlike any labelled" in row["review_reason"]) == (len(labels) > 2) or len(labels) == 2


@pytest.mark.parametrize("labels", [(), ("Tumour", "Normal") * 3])
def test_detection_of_a_lesion_of_two_percent(run, tmp_path, labels):
    write_slides(tmp_path, [A, None] * 10)
    assert "detection task" in run({"Tumour": A, "Normal": NORMAL}, labels, background=[INK])
    assert calls(tmp_path) == ["Tumour", "Normal"] * 10
    assert (red(tmp_path, "s18").sum(), red(tmp_path, "s19").sum()) == (8, 0)


def test_labels_correct_attention_that_takes_the_lesion_for_background(run, tmp_path):
    write_slides(tmp_path, [A, B] * 12)
    weak = {"A": 0.6 * A + 0.8 * AXES[10], "B": 0.6 * B + 0.8 * AXES[11]}
    greedy = [0.6 * (NORMAL + A + B) + 0.3 * IMAGE]
    run(weak, background=greedy)
    before = measured(tmp_path, "s23", "attention")
    assert not red(tmp_path, "s23").any()
    run(weak, "AB" * 6, background=greedy)
    after = measured(tmp_path, "s23", "attention")
    assert after[:8].sum() / after.sum() > 0.5 > 0.1 > before[:8].sum() / before.sum()
    assert np.mean(np.array(calls(tmp_path)) == list("AB" * 12)) > 0.9
    assert red(tmp_path, "s23")[:8].mean() > 0.8 > 0.1 > red(tmp_path, "s23")[8:].mean()


def test_without_text_tissue_that_all_classes_have_stays_cold(zsmil_cli, tmp_path):
    write_slides(tmp_path, [0.6 * A + 0.6 * NORMAL, B] * 6, share=0.3, tiles=100)
    (tmp_path / "labels.csv").write_text("slide,label\ns00,0\ns01,1\ns02,0\ns03,1\n")
    zsmil_cli("run", tmp_path / "bags", "--labels", tmp_path / "labels.csv", "--out", tmp_path / "out")
    for name in ("s10", "s11"):
        assert red(tmp_path, name)[:30].mean() > 0.9 > 0.2 > red(tmp_path, name)[30:].mean()


def test_a_cohort_of_one_class_leaves_good_prompts_their_threshold(run, tmp_path):
    write_slides(tmp_path, [A, B] + [A] * 60, share=0.3, tiles=40)
    run({"A": A, "B": B}, "AB")
    assert calls(tmp_path) == list("AB" + "A" * 60)


def test_labels_overrule_swapped_prompts_and_a_class_without_labels_is_still_called(run, tmp_path):
    write_slides(tmp_path, [A, B] * 8 + [AXES[7]] * 4, share=0.3, tiles=40)
    assert "No estimate" in run({"A": B, "B": A, "C": AXES[7]}, "AB" * 4)
    assert calls(tmp_path) == list("AB" * 8 + "CCCC")
    assert "Check that none are swapped" in run({"A": B, "B": A}, "AB" * 4)


def test_what_is_remembered_of_the_cohort_never_outlives_its_features(run, tmp_path):
    write_slides(tmp_path, [A, B] * 6, share=0.3, tiles=40)
    run({"A": A, "B": B}, "AB")
    write_slides(tmp_path, [A, B] * 2 + [A + INK] * 8, share=0.3, tiles=40)
    for labels in ("AB", "ABAB"):
        run({"A": A, "B": B}, labels)
        run({"A": A, "B": B}, labels, "--out", tmp_path / labels)
        assert reference.predictions(tmp_path / "out") == reference.predictions(tmp_path / labels)


def test_a_rare_class_is_not_called_for_half_of_the_cohort(run, tmp_path):
    write_slides(tmp_path, [A, B] * 2 + [A] * 36, share=0.3, tiles=40)
    run({"A": A, "B": B}, "AB" * 2)
    assert calls(tmp_path) == list("AB" * 2 + "A" * 36)


def test_the_estimate_names_a_wrong_label_and_only_doubtful_slides_get_heatmaps(run, tmp_path):
    write_slides(tmp_path, [A, B] * 10 + [(A + B) / 2], share=0.3, tiles=40)
    printed = run({"A": A, "B": B}, "AB" * 5 + "B", "--heatmaps", "doubtful", "--coverage", 0.95)
    assert "one patient at a time, it is right on 10 of 11" in printed
    assert "worth checking: s10" in printed
    assert "For 83% of slides or more" in printed
    assert "contradicts the labels of s10," in printed
    table = reference.predictions(tmp_path / "out")
    assert "labelled B, but looks like A" in table["s10"]["review_reason"]
    assert set(table["s20"]["possible_classes"].split("; ")) == {"A", "B"}
    assert (table["s19"]["possible_classes"], table["s19"]["needs_review"]) == ("B", "false")
    doubtful = {name for name, row in table.items() if row["needs_review"] == "true"}
    assert {path.stem for path in (tmp_path / "out" / "heatmaps").iterdir()} == doubtful
    head = zsmil.load_head(tmp_path / "out" / "head.safetensors")
    assert head.info.estimate.zero_shot.value == pytest.approx((1 + 5 / 6) / 2)


def test_twin_slides_do_not_vouch_for_each_other_unless_patients_are_unknown_which_is_said(zsmil_cli, tmp_path):
    source = making.write_cohort(tmp_path, 12, 4, signal=0)
    zsmil_cli("train", *source)
    head = tmp_path / "bags-zsmil" / "head.safetensors"
    by_patient = zsmil.load_head(head).info.estimate
    source[2].write_text("slide_id,label\n" + "".join(f"{r['slide_id']},{r['label']}\n" for r in rows(source[2])))
    assert "this is by slide" in zsmil_cli("train", *source)
    assert by_patient.accuracy.value < 0.75 < zsmil.load_head(head).info.estimate.accuracy.value


def test_evaluate_learns_nothing_from_test_slides_and_equals_the_saved_head(zsmil_cli, tmp_path):
    source, out = making.write_cohort(tmp_path), tmp_path / "bags-zsmil"
    zsmil_cli("evaluate", *source, "--method", "anchored", "--shots", 4, "--draws", 1)
    split = {row["slide_id"]: row for row in rows(out / "evaluation" / "splits.csv")}
    (tmp_path / "test").mkdir()
    for name in (name for name, row in split.items() if row["role"] == "test"):
        (source[0] / f"{name}.h5").rename(tmp_path / "test" / f"{name}.h5")
    source[2].write_text(
        "slide,label\n" + "".join(f"{n},{r['label']}\n" for n, r in split.items() if r["role"] == "train")
    )
    zsmil_cli("train", *source)
    zsmil_cli("predict", tmp_path / "test", "--head", out / "head.safetensors", "--out", out)
    for alone, row in zip(rows(out / "predictions.csv"), rows(out / "evaluation" / "held-out.csv"), strict=True):
        assert float(alone["p_A"]) == pytest.approx(float(row["p_A"]), abs=1e-4)
        assert sorted(alone["possible_classes"].split("; ")) == row["possible_classes"].split("; ")


def test_a_sheet_by_patient_does_not_label_slides_for_detection(zsmil_cli, tmp_path):
    source = making.write_cohort(tmp_path, 4, 2, ("tumour", "normal"))
    source[2].write_text("patient,label\ns000,tumour\ns001,normal\n")
    assert "a row for each slide" in zsmil_cli("run", *source, status=2)


@pytest.mark.parametrize(
    ("classes", "negative", "claimed"),
    [
        (["tumour", "Normal lung"], "Normal lung", None),
        (["0=no tumor", "1=necrotic carcinoma"], "0", "necrosis"),
        (["ER negative", "ER positive"], None, None),
        (["small cell carcinoma", "non-small cell carcinoma"], None, None),
        (["normal tissue", "benign adenoma", "carcinoma"], None, "normal tissue"),
    ],
)
def test_the_general_background_leaves_classes_their_own_tissue(classes, negative, claimed):
    task = task_from_classes(classes)
    assert task.negative == negative
    assert claimed not in task.background_kinds
    assert "pen ink on the glass" in task.background_kinds


def test_built_in_tasks_have_their_own_background():
    assert (load_task("lymph-node").negative, load_task("colorectal").negative) == ("Benign", None)
    assert any("alveol" in kind for kind in load_task("nsclc").background_kinds)
