"""What a released version stored opens in this one. The files under data/ are never made again."""

import csv
from pathlib import Path

import pytest

import zsmil_core as zsmil

STORED = Path(__file__).with_name("data")


@pytest.mark.parametrize(
    "head", sorted(STORED.glob("format-*/*.safetensors")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_stored_heads_and_features_give_the_calls_that_they_gave(head, tmp_path):
    summary = zsmil.predict(zsmil.read_cohort(head.with_name("features")), head=head, out=tmp_path)
    rows = list(csv.DictReader(head.with_suffix(".csv").read_text().splitlines()))
    for result, row in zip(summary.results, rows, strict=True):
        assert (result.slide_id, result.prediction) == (row["slide_id"], row["prediction"])
        assert result.probabilities == pytest.approx(
            {name: float(row[f"p_{name}"]) for name in ("LUAD", "LUSC")}, abs=1e-4
        )
        assert str(result.trained_on).lower() == row["trained_on"]
