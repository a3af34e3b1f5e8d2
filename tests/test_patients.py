"""Sheets by patient or sample, and TCGA barcodes."""

import csv
from collections import Counter
from dataclasses import replace

import openpyxl
import pytest

from tests.test_cohort import touch
from zsmil_core import RefusedError, read_cohort

TUMOUR = "TCGA-05-4244-01Z-00-DX1.d4ff32cd-38cf"
FROZEN, METASTASIS, NORMAL = "TCGA-05-4244-01A-01-TS1", "TCGA-05-4244-06Z-00-DX1", "TCGA-05-4244-11A-01-BS1"
TCGA = TUMOUR, FROZEN, METASTASIS, NORMAL


@pytest.fixture
def read(tmp_path):
    def call(slides, sheet=None, metadata=None, **options):
        cohort = read_cohort(touch(tmp_path / "slides", *(f"{name}.svs" for name in slides)))
        if metadata:
            cohort = replace(cohort, entries=tuple(replace(e, metadata=metadata[e.id]) for e in cohort.entries))
        if isinstance(sheet, str):
            (tmp_path / "sheet.csv").write_text(sheet)
            sheet = tmp_path / "sheet.csv"
        cohort = read_cohort(cohort, labels=sheet, **options)
        return {entry.id: entry for entry in cohort.entries}, " ".join(notice.text for notice in cohort.notices)

    return call


def test_barcodes_give_patient_and_site_with_no_sheet(read):
    entries, _ = read([TUMOUR, NORMAL.lower(), "TCGA-05-42445"])
    assert Counter((e.patient, e.site) for e in entries.values()) == {("TCGA-05-4244", "05"): 2, (None, None): 1}


def test_a_patient_is_one_whether_a_column_or_a_barcode_names_them(read):
    other = "TCGA-3C-AALI-01Z-00-DX1"
    entries, _ = read([TUMOUR, NORMAL, other], f"slide_id,case_id,site,label\n{TUMOUR},patient_7,5,LUAD\n")
    assert [(e.patient, e.site, e.label) for e in entries.values()] == [
        ("patient_7", "5", "LUAD"),
        ("patient_7", "5", None),
        ("TCGA-3C-AALI", "3C", None),
    ]


@pytest.mark.parametrize("column", ["case_id", "bcr_patient_barcode", "slide_id", "sample", "ID"])
@pytest.mark.parametrize("cell", ["TCGA-05-4244", "tcga.05.4244", "patient_TCGA-05-4244"])
def test_normal_tissue_inherits_no_diagnosis(read, column, cell):
    entries, said = read(TCGA, f"{column},label,split\n{cell},LUAD,test\n")
    assert [(entries[one].label, entries[one].inherited) for one in TCGA] == [("LUAD", True)] * 3 + [(None, False)]
    patient = cell if column in ("case_id", "bcr_patient_barcode") else "TCGA-05-4244"
    assert {(entry.patient, entry.metadata["split"]) for entry in entries.values()} == {(patient, "test")}
    assert f"1 slide of normal tissue by barcode, so not given the patient's label: {NORMAL}." in said


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("TCGA-05-4244-01,A\nTCGA-05-4244-11,B", ["A", "A", None, "B"]),
        ("TCGA-05-4244-01A,A", ["A", "A", None, None]),
        ("TCGA-05-4244-01A-01D-1105-08,A", ["A", "A", None, None]),
        ("TCGA-05-4244-01Z-00-DX1.svs,A", ["A", None, None, None]),
        (f"TCGA-05-4244-01,A\n{FROZEN},B", ["A", "B", None, None]),
        (f"TCGA-05-4244-01Z-00-DX1.another-scan,A\n{NORMAL},B", [None, None, None, "B"]),
    ],
)
def test_a_barcode_labels_the_slides_that_it_covers(read, rows, labels):
    entries, _ = read(TCGA, f"sample_id,label\n{rows}\n")
    assert [(entries[one].label, entries[one].inherited) for one in TCGA] == [(label, False) for label in labels]


def test_cptac_slides_take_no_label_from_their_patient(read):
    tumour, normal = slides = "C3L-00422-23", "C3L-00422-24"
    with pytest.raises(RefusedError, match="include normal tissue"):
        read(slides, "case_id,label\nC3L-00422,LUAD\n")
    entries, _ = read(slides, f"slide_id,case_id,label\n{tumour},C3L-00422,LUAD\n")
    assert (entries[tumour].label, entries[normal].label) == ("LUAD", None)
    assert len(read(slides, "case_id,split\nC3L-00422,test\n", where="split=test")[0]) == 2


def test_a_patients_slides_are_found_by_name_or_folder(read):
    slides = "P1", "p1_b", "P10-a", "P11 a", "P2/scan"
    entries, said = read(slides, ",patient,group\n0,P1,case\n1,P10,control\n2,P2,case\n3,P3,case\n")
    assert {e.id: (e.label, e.patient, e.inherited) for e in entries.values()} == {
        "P1": ("case", "P1", True),
        "p1_b": ("case", "P1", True),
        "P10-a": ("control", "P10", True),
        "P11 a": (None, None, False),
        "scan": ("case", "P2", True),
    }
    assert "4 slides labelled by patient" in said
    assert "1 row of sheet.csv matched no slide: P3. 1 slide not in sheet.csv: P11 a." in said


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("patient,label\nP1,A\nP1-2,B\n", "'P1' and 'P1-2', and P1-2-a fits each"),
        ("patient,label\nP1,A\nP1,B\n", r"'A' \(row 2\) and 'B' \(row 3\)"),
        ("slide_id,patient,label\nP1-other,P1,A\n", "No row"),
        ("sample_id,patient,label\nP1-3,P1,A\n", "No row"),
    ],
)
def test_a_patients_label_is_never_guessed(read, sheet, message):
    with pytest.raises(RefusedError, match=message):
        read(["P1-2-a"], sheet)


def test_metadata_gives_the_patient_whichever_column_gives_the_label(read):
    metadata = {"a": {"Patient": "P1", "site": "X", "label": "old"}, "P1_b": {"patient": "P2", "label": "old"}}
    for sheet, inherited in ("slide,stage,ward\na,II,3\n", False), ("patient,stage,ward\nP1,II,3\n", True):
        entries, _ = read(metadata, sheet, metadata, label_column="stage")
        assert {e.id: (e.label, e.patient, e.site, e.inherited) for e in entries.values()} == {
            "a": ("II", "P1", "X", inherited),
            "P1_b": (None, "P2", None, False),
        }


def test_rows_that_differ_keep_both_cells(read):
    entries, _ = read(["a"], "slide,label,split\na,A,train\na,A,test\n")
    assert entries["a"].metadata == {"slide": "a", "label": "A", "split": "train | test"}


@pytest.mark.parametrize(
    ("name", "ids", "ending", "column", "counts"),
    [
        ("gdc_clinical_lusc.tsv", "case_submitter_id", "-01Z-00-DX1", "ajcc_pathologic_stage", {"Stage IB": 18}),
        ("cbioportal_sarc_clinical_sample.txt", "SAMPLE_ID", "Z-00-DX1", None, {"LMS": 53, "DDLS": 29, "SYNS": 4}),
        ("tcga_gi_liu.xlsx", "TCGA Participant Barcode", "-01Z-00-DX1", "MSI Status", {"MSS": 131, "MSI-H": 30}),
        ("cptac_clini.xlsx", "Sample ID", "_tumor", "Study ID", {"brain_cptac_2020": 36, "paad_cptac_2021": 22}),
    ],
)
def test_published_sheets_with_no_slide_ids(read, shared, name, ids, ending, column, counts):
    path = shared / "data" / "tables" / name
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path, read_only=True).worksheets[0].values
    else:
        header, *rows = (row for row in csv.reader(path.read_text().splitlines(), "excel-tab") if row[0][0] != "#")
    entries, said = read({row[header.index(ids)] + ending for row in rows}, path, label_column=column)
    assert Counter(entry.label for entry in entries.values()).items() >= counts.items()
    assert all(entry.patient for entry in entries.values())
    assert "matched no slide" not in said
