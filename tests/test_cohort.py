import openpyxl
import pytest

from zsmil_core import RefusedError, read_cohort
from zsmil_core.mil.labelling import with_classes


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def ids(source, **options):
    return [entry.id for entry in read_cohort(source, **options).entries]


def test_ids_lose_one_extension_and_stray_files_are_passed_over(tmp_path):
    slides = "case.1.svs", "case.2.SVS", "x/a.b.ome.tiff", "007.ndpi", "m.mrxs", "d/1.dcm", "d/2.dcm"
    touch(tmp_path, *slides, "._case.1.svs", ".hidden/z.svs", "m/part.tif", "notes.txt", "photo.png")
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert ids(tmp_path) == ["007", "a.b", "case.1", "case.2", "d", "m"]
    assert "photo.png" in read_cohort(tmp_path).notices[0].text


@pytest.mark.parametrize("names", [("a.svs", "a.tiff"), ("x/a.svs", "y/a.svs"), ("x/a.svs", "y/A.svs")])
def test_two_files_with_one_id_are_refused_by_name(tmp_path, names):
    with pytest.raises(RefusedError) as refusal:
        read_cohort(touch(tmp_path, *names))
    assert all(str(tmp_path / name) in str(refusal.value) for name in names)


def test_the_default_folder_is_beside_the_source(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path / "my.slides", "a.svs"))
    assert read_cohort(".").default_out == tmp_path / "my.slides-zsmil"
    assert read_cohort("a.svs").default_out == tmp_path / "my.slides" / "a-zsmil"


@pytest.fixture
def labels(tmp_path):
    touch(tmp_path / "slides", "007.svs", "7.svs", "1e3.svs", "é 1.svs")

    def call(content, name="sheet.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        cohort = read_cohort(tmp_path / "slides", labels=tmp_path / name, **options)
        return {entry.id: entry.label for entry in cohort.entries}

    return call


CLEAN = "slide_id,label\n007,LUAD\n7,LUSC\n1e3,NA\né 1,LUAD\n"
SAVED = {
    "clean": CLEAN,
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons in windows-1252": CLEAN.replace(",", ";").encode("cp1252"),
    "excel's csv for macintosh": CLEAN.replace("\n", "\r").encode("mac-roman"),
    "tabs in utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": "Lung cases,\n\n" + CLEAN.replace("\n", "\n,\n"),
    "spaces and letter case": CLEAN.replace("slide_id,label", " Slide ID , LABEL").replace(",L", " , L"),
    "paths and extensions": CLEAN.replace("007,", "D:\\scans\\007.svs,").replace("\n7,", "\n/x/7.SVS,"),
    "file URIs": CLEAN.replace("é 1", "file:/D:/My%20scans/%C3%A9%201.svs"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "a repeated row": CLEAN + "7,LUSC\n",
    "a column of row numbers": "#," + CLEAN.strip().replace("\n", "\n1,"),
    "a header that is a comment": "# " + CLEAN,
    "a split beside the only other column": CLEAN.replace("\n", ",test\n").replace("label,test", "type,split"),
    "feature files": CLEAN.replace("007,", "007.pt,").replace("\n7,", "\n7.H5,").replace("1e3", "1e3.zarr/"),
    "another name for the only other column": CLEAN.replace("label", "Histology"),
}


@pytest.mark.parametrize("form", SAVED)
def test_sheets_as_people_save_them(labels, form):
    assert labels(SAVED[form]) == {"007": "LUAD", "7": "LUSC", "1e3": "NA", "é 1": "LUAD"}


def test_a_workbook_with_a_number_for_an_id_and_a_merged_label(labels, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["A legend"])
    sheet = book.create_sheet()
    for row in ("slide_id", "label"), ("007", "LUAD"), (7, "LUSC"), ("1e3",):
        sheet.append(row)
    sheet.merge_cells("B3:B4")
    book.save(tmp_path / "sheet.xlsx")
    assert labels(None, "sheet.xlsx") == {"007": "LUAD", "7": "LUSC", "1e3": "LUSC", "é 1": None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("slide_id,label\n7,LUAD\n7.svs,LUSC\n", r"'LUAD' \(row 2\) and 'LUSC' \(row 3\)"),
        ("slide_id,label\nx,LUAD\n", "No row .* names a slide"),
        ("007,LUAD\n7,LUSC\n", "--id-column"),
        ("slide_id,ward,stage\n7,a,b\n", "--label-column"),
        ("slide_id,label,Label\n7,a,b\n", "has both"),
        ("slide_id,label\n7,Glioma, IDH-mutant\n", "Row 2"),
        ('slide_id,label,note\n7,LUAD,"oops\n007,LUSC,x\n', "Row 2"),
        ("slide_id,label,mpp\n7,LUAD,40\n", "mpp '40'"),
        ("", "no column named"),
        ("slide_id,label\n7,小細胞癌\n".encode("shift-jis"), "Save it as UTF-8"),
    ],
)
def test_doubtful_sheets_are_refused_with_the_cause(labels, content, message):
    with pytest.raises(RefusedError, match=message):
        labels(content)


def test_named_columns_and_where(labels):
    sheet = "scan,site,stage\n007,A,I\n7,B,II\n1e3,C,I\n"
    columns = {"id_column": "scan", "label_column": "Stage"}
    assert labels(sheet, where=["site=a", "site=B"], **columns) == {"007": "I", "7": "II"}
    assert labels(sheet, where=["site=a", "site=B", "stage=I"], **columns) == {"007": "I"}
    with pytest.raises(RefusedError, match="scan, site, stage"):
        labels(sheet, where=["hospital=A"], **columns)


def test_unmatched_rows_are_counted_aloud(tmp_path):
    (tmp_path / "sheet.csv").write_text("slide_id,label\na,LUAD\nz,LUSC\n")
    notices = read_cohort(touch(tmp_path, "a.svs"), labels=tmp_path / "sheet.csv").notices
    assert [notice.text for notice in notices if notice.warning] == ["1 row of sheet.csv matched no slide: z."]


def test_labels_match_classes_in_any_case_and_others_are_refused(tmp_path):
    def matched(rows, classes):
        (tmp_path / "sheet.csv").write_text("slide_id,label\n" + rows)
        entries = read_cohort(touch(tmp_path, "a.svs", "b.svs"), labels=tmp_path / "sheet.csv").entries
        return [entry.label for entry in with_classes(entries, classes, {})]

    assert matched("a,luad\nb,NA\n", ["LUAD", "LUSC"]) == ["LUAD", None]
    assert matched("a,luad\nb,NA\n", ["LUAD", "NA"]) == ["LUAD", "NA"]
    with pytest.raises(RefusedError, match="Is LUSC meant"):
        matched("a,LUAD\nb,LSCC\n", ["LUAD", "LUSC"])


@pytest.mark.parametrize(
    ("name", "slide", "label"),
    [
        ("clam_tumor_subtyping_dummy.csv", "slide_6", "subtype_2"),
        ("moc_ebrains12.csv", "a1965749-357f-11eb-801a-001a7dda7111", "Glioblastoma, IDH-wildtype"),
        ("hipt_tcga_brca.csv", "TCGA-5L-AAT1-01Z-00-DX1.F3449A5B-2AC4-4ED7-BF44-4C8946CDB47D", "ILC"),
        ("cbioportal_sarc_clinical_sample.txt", "TCGA-3B-A9HI-01", "DDLS"),
    ],
)
def test_published_sheets(shared, tmp_path, name, slide, label):
    (entry,) = read_cohort(touch(tmp_path, f"{slide}.svs"), labels=shared / "data" / "tables" / name).entries
    assert entry.label == label
    assert entry.patient


def test_two_tabs_that_name_slides_are_refused(labels, tmp_path):
    book = openpyxl.Workbook()
    for title, label in ("final", "LUAD"), ("draft", "LUSC"):
        sheet = book.create_sheet(title)
        sheet.append(("slide_id", "label"))
        sheet.append(("007", label))
    book.save(tmp_path / "sheet.xlsx")
    with pytest.raises(RefusedError, match=r"'final'.*'draft'"):
        labels(None, "sheet.xlsx")


def test_a_sheet_can_select_without_labelling(labels):
    assert labels("slide_id,split\n007,test\n7,train\n", where="split=test") == {"007": None}
    with pytest.raises(RefusedError, match="No slide has split=tset"):
        labels(None, where=["split=train", "split=tset"])
