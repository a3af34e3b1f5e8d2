"""What a released version stored opens in this one. The files under data/ are never made again."""

import csv
from pathlib import Path

import pytest

import zsmil_core as zsmil
from onnx_export.runtime import OnnxHead

STORED = Path(__file__).with_name("data")


@pytest.mark.parametrize(
    "head",
    sorted([*STORED.glob("format-*/*.safetensors"), *STORED.glob("format-*/*.onnx")]),
    ids=lambda p: f"{p.parent.name}-{p.name}",
)
def test_stored_heads_and_features_give_the_calls_that_they_gave(head, tmp_path):
    summary = zsmil.predict(
        zsmil.read_cohort(head.with_name("features")),
        head=OnnxHead(head) if head.suffix == ".onnx" else head,
        out=tmp_path,
    )
    rows = list(csv.DictReader(head.with_suffix(".csv").read_text().splitlines()))
    for result, row in zip(summary.results, rows, strict=True):
        assert (result.slide_id, result.prediction) == (row["slide_id"], row["prediction"])
        assert result.probabilities == pytest.approx(
            {name: float(row[f"p_{name}"]) for name in ("LUAD", "LUSC")}, abs=1e-4
        )
        assert str(result.trained_on).lower() == row["trained_on"]


@pytest.mark.parametrize("prototypes", sorted(STORED.glob("format-*/prototypes.npz")), ids=lambda p: p.parent.name)
def test_stored_prototypes_and_samples_open(prototypes, tmp_path):
    cohort = zsmil.read_cohort(prototypes.with_name("features"))
    results = zsmil.run(cohort, prototypes=prototypes, method="zero-shot", out=tmp_path).results
    rows = csv.DictReader(prototypes.with_name("zero-shot.csv").read_text().splitlines())
    assert [r.probabilities["LUAD"] for r in results] == pytest.approx([float(r["p_LUAD"]) for r in rows], abs=1e-4)
    sample = zsmil.read_bag(prototypes.with_name("sample.h5"))
    assert (len(sample.features), len(sample.sample.all_coords)) == (3, 6)
