"""The commands as a user runs them."""

import json
import shutil
import subprocess
import sys
from functools import partial
from importlib.metadata import version

import numpy as np
import pytest
import shapely
from safetensors import safe_open

import zsmil_core as zsmil
from tests import making, reference
from zsmil_core.results.out_folder import OutFolder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(zsmil_cli, slides, encoder, out):
    def call(*extra, command="run", status=0):
        labels = ["--labels", slides.parent / "labels.csv"]
        return zsmil_cli(
            command, slides, *labels, "--task", "nsclc", "--encoder", encoder, "--out", out, *extra, status=status
        )

    return call


def test_run_writes_calls_a_head_and_heatmaps(run, out):
    printed = run("--method", "zs-mil")
    assert "4 encoded" in printed
    assert "tiles/s" in printed
    rows = reference.predictions(out)
    assert list(rows["a"])[:7] == ["slide_id", "prediction", "p_LUAD", "p_LUSC", "label", "trained_on", "error"]
    assert [(row["label"], row["trained_on"]) for row in rows.values()] == [("LUAD", "true"), ("LUSC", "true")] + [
        ("", "false")
    ] * 2
    head = zsmil.load_head(out / "head.safetensors")
    for name, row in rows.items():
        bag = zsmil.read_bag(out / "features" / f"{name}.h5")
        scores = head(bag.features)
        assert [row["p_LUAD"], row["p_LUSC"]] == [f"{p:.6f}" for p in scores.probabilities]
        assert row["prediction"] == ("LUAD" if float(row["p_LUAD"]) > 0.5 else "LUSC")
        tiles = reference.heatmap(out, name)
        for tile, (x, y), weight, score in zip(tiles, bag.coords, scores.attention, scores.tile_scores, strict=True):
            assert shapely.geometry.shape(tile["geometry"]).equals(shapely.box(x, y, x + 256, y + 256))
            wanted = {
                "zsmil: attention": weight / scores.attention.max(),
                "zsmil: LUAD": score[0],
                "zsmil: LUSC": score[1],
            }
            assert tile["properties"]["measurements"] == pytest.approx(wanted, rel=1e-4)
        assert np.argmax(tiles[scores.attention.argmax()]["properties"]["color"]) == 0  # red
        assert np.argmax(tiles[scores.attention.argmin()]["properties"]["color"]) == 2  # blue
    with safe_open(out / "head.safetensors", "np") as file:
        metadata = json.loads(file.metadata()["zsmil"])
    assert (metadata["format_version"], metadata["classes"]) == (1, ["LUAD", "LUSC"])
    assert [slide["patient"] for slide in metadata["training"]] == ["P1", "P2"]


def test_a_second_run_touches_nothing_and_builds_no_model(run, slides, out):
    run()
    before = {path: state for path, state in reference.files_under(out).items() if path.name != "lock"}
    script = (
        "import sys, zsmil_core as z;"
        "done = z.run(z.read_cohort('slides', labels='labels.csv'), task='nsclc', out='out');"
        "print(done.encoded, done.reused, 'open_clip' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=slides.parent, text=True) == "0 4 False\n"
    assert {path: state for path, state in reference.files_under(out).items() if path.name != "lock"} == before


def test_a_seed_repeats_a_run_and_what_is_replaced_is_kept(run, out, tmp_path):
    def results(folder):
        return [(folder / name).read_bytes() for name in ("head.safetensors", "predictions.csv")]

    run = partial(run, "--method", "zs-mil")
    run("--seed", 3)
    run("--seed", 3, "--workers", 1, "--out", tmp_path / "again")
    first, heatmap = results(out), reference.heatmap(out, "c")
    assert results(tmp_path / "again") == first
    run("--seed", 4)
    assert results(out)[0] != first[0]
    assert reference.heatmap(out, "c") != heatmap
    assert [results(folder) for folder in (out / "history").iterdir()] == [first]


def test_the_steps_apart_equal_run(run, zsmil_cli, slides, out, tmp_path):
    run("--out", tmp_path / "whole")
    assert "2 encoded" in run(command="train")
    assert "2 encoded, 2 already stored" in zsmil_cli("encode", slides, "--out", out)
    run(command="train")
    labels, head = ("--labels", tmp_path / "labels.csv"), ("--head", out / "head.safetensors")
    zsmil_cli("predict", slides, *labels, *head, "--out", out)
    zsmil_cli("predict", slides, *labels, *head, "--out", tmp_path / "fresh")
    zsmil_cli("run", out / "features", *labels, "--task", "nsclc", "--out", tmp_path / "from-features")
    for folder in (out, tmp_path / "fresh", tmp_path / "from-features"):
        assert reference.predictions(folder) == reference.predictions(tmp_path / "whole")
        assert reference.heatmap(folder, "d") == reference.heatmap(tmp_path / "whole", "d")


def test_bad_slides_get_a_row_and_a_reason_and_the_others_finish(run, slides, out):
    making.write_svs(slides / "blank.svs", making.glass(768, 512))
    making.write_svs(slides / "sizeless.svs", making.scene(768, 512, 7), mpp=None)
    (slides / "broken.svs").write_bytes(b"II*\0" + bytes(range(200)))
    assert "3 failed" in run(status=1)
    rows = reference.predictions(out)
    for name, reason in {"blank": "no tissue", "sizeless": "--slide-mpp", "broken": "cannot be opened"}.items():
        assert reason in rows[name]["error"]
        assert f"{name}.svs" in rows[name]["error"]
        assert rows[name]["prediction"] == rows[name]["p_LUAD"] == ""
    assert all(rows[name]["prediction"] for name in "abcd")
    assert "1 encoded" in run("--slide-mpp", 0.5, status=1)
    assert reference.predictions(out)["sizeless"]["prediction"]


def test_an_earlier_result_never_passes_for_this_runs(run, slides, out):
    run()
    (slides / "c.svs").write_text("overwritten")
    (slides / "d.svs").unlink()
    run(status=1)
    assert sorted(path.stem for path in (out / "heatmaps").iterdir()) == ["a", "b"]
    assert reference.predictions(out)["c"]["prediction"] == ""
    run("--method", "zs-mil", command="train")
    assert not (out / "predictions.csv").exists()
    assert not any((out / "heatmaps").iterdir())


def test_a_users_own_files_among_the_heatmaps_are_kept(run, out):
    run()
    for name in ("a", "mine"):
        (out / "heatmaps" / f"{name}.geojson").write_text("my annotations")
    run("--heatmaps", "none")
    assert sorted(path.stem for path in (out / "heatmaps").iterdir()) == ["a", "mine"]
    run()
    assert [path.read_text() for path in out.glob("history/*/heatmaps/a.geojson")] == ["my annotations"]
    assert (out / "heatmaps" / "mine.geojson").read_text() == "my annotations"


def test_labels_of_one_class_leave_the_head_to_the_prompts(run, out, tmp_path):
    assert "Right on" in run("--method", "zero-shot")
    (tmp_path / "labels.csv").write_text("slide_id,label\na,\n")
    run()
    zero_shot = reference.predictions(out)["c"]
    (tmp_path / "labels.csv").write_text("slide_id,label\na,LUAD\n")
    assert "No usable slide or outline is labelled LUSC" in run()
    assert reference.predictions(out)["c"] == zero_shot
    run("--method", "zs-mil", status=2)


def test_names_stay_text(zsmil_cli, encoder, out, tmp_path):
    making.write_svs(tmp_path / "s" / "=1+[red]1.svs", making.scene(768, 512))
    classes = "--class", '50% "a"=glands', "--class", "@b=keratin"
    zsmil_cli("run", tmp_path / "s", *classes, "--encoder", encoder, "--out", out)
    assert list(reference.predictions(out)) == ["'=1+[red]1"]
    assert list(reference.heatmap(out, "=1+[red]1")[0]["properties"]["measurements"])[1:] == [
        'zsmil: 50% "a"',
        "zsmil: @b",
    ]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("--task", "lung"), "nsclc, prostate, rcc"),
        (("--task", "rcc"), "not among the classes"),
        (("--class", "a=b"), "either --task"),
        (("--encoder", "ViT-B-16"), "hf-hub:ID"),
        (("--encoder", "local-dir:nowhere"), "open_clip_config.json"),
        (("--labels", "nowhere.csv"), "nowhere.csv cannot be read"),
        (("--mpp", "20"), "--mpp 20"),
        (("--mpp", "nan"), "--mpp nan"),
        (("--slide-mpp", "0"), "--slide-mpp 0"),
        (("--workers", "0"), "--workers 0"),
        (("--device", "tpu"), "--device tpu"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_nothing(run, out, extra, message):
    printed = run(*extra, status=2)
    assert message in printed
    assert "Traceback" not in printed
    assert not out.exists()


def test_debug_shows_the_traceback(run):
    assert "Traceback" in run("--task", "lung", "--debug", status=2)


def test_predict_refuses_what_does_not_match_the_head(run, zsmil_cli, slides, encoder, out, tmp_path):
    model = shutil.copytree(encoder.removeprefix("local-dir:"), tmp_path / "model")
    run("--encoder", f"local-dir:{model}")
    head, other = ("--head", out / "head.safetensors"), making.write_model(model, seed=1)
    zsmil_cli("encode", slides, "--encoder", other, "--out", tmp_path / "other")
    assert "must match" in zsmil_cli("predict", slides, *head, "--encoder", other, status=2)
    assert "must match" in zsmil_cli("predict", slides, *head, "--mpp", 1, status=2)
    assert "must match" in zsmil_cli("predict", tmp_path / "other" / "features", *head, status=2)
    assert "no longer" in zsmil_cli("predict", slides, *head, status=2)
    assert "zsmil head" in zsmil_cli("predict", slides, "--head", model / "open_clip_model.safetensors", status=2)
    zsmil_cli("predict", slides, *head, "--encoder", encoder)


def test_two_runs_cannot_share_a_folder_at_once(run, out):
    with OutFolder(out).held():
        assert "Another zsmil" in run(status=2)


def test_help_imports_nothing_heavy():
    script = "import sys, cli.main; print({'torch', 'numpy', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_demo_keeps_out_of_a_folder_in_use(zsmil_cli, slides):
    assert "already holds" in zsmil_cli("demo", "--out", slides, status=2)


def test_new_features_withdraw_the_results_of_the_old(run, zsmil_cli, slides, out):
    run()
    making.write_svs(slides / "c.svs", making.scene(768, 512, 9))
    printed = zsmil_cli("encode", slides, "--out", out)
    assert "predictions.csv: moved to" in printed
    assert "deleted: c." in printed
    assert not (out / "predictions.csv").exists()
    assert sorted(path.stem for path in (out / "heatmaps").iterdir()) == ["a", "b", "d"]


def test_a_stopped_prediction_leaves_nothing_of_the_head_before(run, slides, out, tmp_path):
    run()
    run("--method", "zs-mil", "--out", tmp_path / "other")

    def stop(event):
        if getattr(event, "stage", None) == "Predicting" and event.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zsmil.predict(zsmil.read_cohort(slides), head=tmp_path / "other" / "head.safetensors", out=out, on_event=stop)
    assert not (out / "predictions.csv").exists()
    assert sorted(path.stem for path in (out / "heatmaps").iterdir()) == ["a", "b"]
    assert reference.heatmap(out, "b") == reference.heatmap(tmp_path / "other", "b")


def test_a_named_method_is_never_swapped_for_another(run, slides, out):
    run()
    head = (out / "head.safetensors").read_bytes()
    (slides / "b.svs").write_text("overwritten")
    assert "labelled LUSC" in run("--method", "zs-mil", status=2)
    assert (out / "head.safetensors").read_bytes() == head


def test_one_picture_with_two_labels_is_refused(run, slides):
    shutil.copyfile(slides / "a.svs", slides / "b.svs")
    assert "a and b are the same picture" in run(status=2)


def test_a_loaded_head_does_not_follow_its_file(run, out):
    run()
    head, features = zsmil.load_head(out / "head.safetensors"), zsmil.read_bag(out / "features" / "a.h5").features
    before = head(features).probabilities
    (out / "head.safetensors").write_bytes(bytes((out / "head.safetensors").stat().st_size))
    assert np.array_equal(head(features).probabilities, before)


def test_the_version(zsmil_cli):
    assert zsmil_cli("--version") == f"zsmil {version('zsmil')}\n"


def test_only_calls_the_named_slide_and_still_learns_from_the_rest(run, out):
    assert "3 encoded" in run("--only", "d.svs")
    assert list(reference.predictions(out)) == ["d"]
    assert len(zsmil.load_head(out / "head.safetensors").info.training) == 2


def test_only_loses_no_other_slides_results(run, zsmil_cli, slides, out):
    def files():
        return {path: state for path, state in reference.files_under(out).items() if path.name != "lock"}

    (slides / "broken.svs").write_text("cut short")
    run(status=1)
    before = files()
    run("--only", "d")
    assert files() == before
    zsmil_cli("predict", slides, "--head", out / "head.safetensors", "--out", out, "--only", "d", "--heatmaps", "none")
    assert sorted(path.stem for path in (out / "heatmaps").iterdir()) == ["a", "b", "c"]


def test_only_renews_the_other_calls_and_keeps_none_that_no_longer_holds(run, slides, out, tmp_path):
    run()
    making.write_svs(slides / "c.svs", making.scene(768, 512, 9))
    run("--method", "zero-shot", command="train")  # withdraws the predictions
    said = run("--only", "d", "--method", "zero-shot")
    assert "0 encoded" in said
    assert "Warning: c cannot be called" in said
    run("--method", "zero-shot", "--out", tmp_path / "whole")
    rows, whole = reference.predictions(out), reference.predictions(tmp_path / "whole")
    assert [rows[name] for name in "abd"] == [whole[name] for name in "abd"]
    assert rows["c"]["prediction"] == ""
    assert "Run without --only" in rows["c"]["error"]
    assert [path.stem for path in (out / "heatmaps").iterdir()] == ["d"]
