"""Every command as a whole process, and its Python function in a process that has called it before.

The model costs next to nothing, so this is all that users wait for besides the encoder. Slides are drawn, and have
512 dimensions a tile. From `train` on, their features are stored; each step starts without the results of the last.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import zsmil_core as zsmil
from benchmarks import inputs
from benchmarks.timing import seconds, timed
from onnx_export.exporting import export_head
from onnx_export.runtime import OnnxHead

SIZES = {"50 slides of 100 tiles": (50, 100), "60 slides of 6,400 tiles": (60, 6400)}


def alone(scratch):
    prototypes = "--task", "nsclc", "--encoder", inputs.write_small_model(scratch / "model"), "--out", scratch / "p.npz"
    for command in ["--help"], ["tasks"], ["encoders"], ["prototypes", *prototypes], ["demo", "--out", scratch / "d"]:
        print(f"| `{command[0]}` | {seconds(*inputs.ZSMIL, *command):.2f} |")


def on_cohort(scratch, count, tiles):
    """Yield each step with its seconds as a command and as a function."""
    (slides, out), sheet = inputs.encoded_cohort(scratch, count, tiles), inputs.label(scratch / "labels.csv", 8)
    head, onnx, encoder = scratch / "head.safetensors", scratch / "head.onnx", f"local-dir:{scratch / 'model'}"

    def step(name, function, *phrase, keep=False, warm=True, **options):
        flags = [part for key, value in options.items() for part in (f"--{key}", value)]
        command = partial(seconds, *inputs.ZSMIL, name, slides, *phrase, "--labels", sheet, "--out", out, *flags)
        options = {key: OnnxHead(value) if value == onnx else value for key, value in options.items()}

        def call():
            cohort = zsmil.read_cohort(slides, labels=sheet)
            return timed(lambda: function(cohort, *phrase, out=out, on_event=lambda _: None, **options))

        times = []
        for way in (command, call, call) if warm else (command, call):
            for made in [] if keep else [path for path in out.iterdir() if path.name != "features"]:
                shutil.rmtree(made) if made.is_dir() else made.unlink()
            times.append(way())
        return times[0], times[-1]

    yield "`encode`, all stored", step("encode", zsmil.encode, encoder=encoder)
    yield "`train`", step("train", zsmil.train, task="nsclc")
    yield "`run`", step("run", zsmil.run, task="nsclc")
    yield "`run` again", step("run", zsmil.run, keep=True, task="nsclc")
    yield "`suggest` after it", step("suggest", zsmil.suggest, keep=True, task="nsclc")
    yield "`search` after it", step("search", zsmil.search, "keratin pearls", keep=True)
    shutil.copy(out / head.name, head)
    export_head(head, onnx)
    yield "`export`", (seconds(*inputs.ZSMIL, "export", head), timed(lambda: export_head(head, onnx)))
    yield "`predict`", step("predict", zsmil.predict, head=head)
    yield "`predict` from ONNX", step("predict", zsmil.predict, head=onnx)
    inputs.label(sheet, count)
    yield "`evaluate`", step("evaluate", zsmil.evaluate, warm=False, task="nsclc")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        alone(Path(folder))
    columns = []
    for size in SIZES.values():
        with tempfile.TemporaryDirectory() as folder:
            columns.append(dict(on_cohort(Path(folder), *size)))
    print(f"\n| Seconds, command / function | {' | '.join(SIZES)} |")
    for name in columns[0]:
        print(f"| {name} | {' | '.join('{:.1f} / {:.2f}'.format(*column[name]) for column in columns)} |")
