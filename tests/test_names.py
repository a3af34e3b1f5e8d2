"""Ids as sheets spell them, and labels that are nearly one another."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.test_cohort import touch
from zsmil_core import RefusedError, read_cohort
from zsmil_core.cohort.roles import named_classes
from zsmil_core.shared.entries import Cohort, Entry, FeatureFile, Slide

IDS = st.lists(
    st.from_regex(r"[0179abeé=+@#(][0179abeé.,;'\"_ -]{0,5}[0179abe)]|[07]|na|1e3", fullmatch=True).filter(
        lambda name: "  " not in name and not name.startswith('="')
    ),
    min_size=1,
    max_size=8,
    unique=True,
)
FOLDERS = st.sampled_from(["", "./", "/mnt/old scans/", "D:\\scans\\", "\\\\server\\scans\\", "s3://bucket/"])
ENDINGS = st.sampled_from(["", ".svs", ".ome.tiff", ".NDPI", ".pt", ".H5", ".zarr", ".zarr/", ".svs.h5"])


@given(IDS, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.data())
def test_every_spelling_of_an_id_labels_that_slide_alone(tmp_path_factory, ids, delimiter, encoding, data):
    sources = st.sampled_from([(Slide, ".svs"), (Slide, ".ome.tif"), (FeatureFile, ".pt"), (FeatureFile, ".zarr")])
    kind, ending = data.draw(sources)
    cohort = Cohort(tuple(Entry(one, kind(Path("/here", one + ending))) for one in ids), Path())
    listed, path = data.draw(st.integers(1, len(ids))), tmp_path_factory.mktemp("ids") / "sheet.csv"
    with path.open("w", newline="", encoding=encoding) as file:
        sheet = csv.writer(file, delimiter=delimiter)
        sheet.writerow(["slide_id", "label"])
        for number, one in enumerate(ids[:listed]):
            cased = data.draw(st.sampled_from([one, one.upper()]))
            sheet.writerow([data.draw(FOLDERS) + cased + data.draw(ENDINGS), number])
    found = [entry.label for entry in read_cohort(cohort, labels=path).entries]
    assert found == [*map(str, range(listed)), *[None] * (len(ids) - listed)]


@given(IDS, st.sampled_from([".svs", ".SVS", ".ome.tiff", ".tif"]))
def test_an_id_is_the_files_name_less_one_extension(tmp_path_factory, ids, ending):
    names = [one.replace('"', "q") for one in ids]  # which Windows forbids
    folder = touch(tmp_path_factory.mktemp("slides"), *(name + ending for name in names))
    assert {entry.id for entry in read_cohort(folder).entries} == set(names)


@pytest.mark.parametrize(
    ("rows", "labels", "note"),
    [
        ("/old/2020/1.svs,A\n/old/2021/2.svs,B", ["A", "B"], ""),
        ("tumor/HE/1.svs,A\nnormal/HE/1.svs,B", ["A", None], "matched no slide: normal/HE/1.svs."),
        ("tumor/HE/1.svs,A\ntumor/HE/2.svs,A", ["A", None], "tumor/HE/2.svs is in another folder than the slide 2"),
        ("tumor/HE/1.svs,A\nthird/HE/1.svs,C", ["A", None], "matched no slide: third/HE/1.svs."),
        ('\'1.svs,A\n"=""2""",B', ["A", "B"], ""),
        ("1\u200b,A\n02,B", ["A", None], "02 is not 2"),
        ("1,A\n2.0,B", ["A", None], "2.0 is not 2"),
    ],
)
def test_a_row_about_another_file_labels_no_slide(tmp_path, rows, labels, note):
    (tmp_path / "sheet.csv").write_text(f"path,label\n{rows}\n", encoding="utf-8-sig")
    cohort = read_cohort(touch(tmp_path, "tumor/HE/1.svs", "normal/HE/2.svs"), labels=tmp_path / "sheet.csv")
    assert [entry.label for entry in cohort.entries] == labels
    assert note in " ".join(notice.text for notice in cohort.notices)


@pytest.mark.parametrize(
    "labels", [("LUAD", "LUAD."), ("non-tumor", "Non tumor"), ("tumor", "tumour"), ("benign", "bengin")]
)
def test_with_no_task_a_slip_makes_no_class(labels):
    with pytest.raises(RefusedError, match="nearly the same"):
        named_classes([*labels, "other"], [], {})
    for one, other in labels, labels[::-1]:
        assert set(named_classes([*labels, "other"], [], {one: other})) == {other, "other"}
        assert set(named_classes(labels, [], {one: one})) == set(labels)


def test_classes_that_only_look_alike_are_kept():
    labels = ["ER+", "ER-", "ER", "1.5", "15", "typical", "atypical", "GradeII", "GradeIII", "SubtypeIA", "SubtypeIIA"]
    labels += ["micrometastasis", "macrometastasis", "MSI-H", "MSI-L", "Luminal A", "Luminal B", "LUAD", "LUSC"]
    assert set(named_classes(labels, [], {})) == set(labels)
