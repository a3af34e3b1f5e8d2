"""The anchored head beside zero-shot and ZS-ABMIL, over 50 paired draws. docs/method.md describes the inputs.

python -m benchmarks.accuracy bags FOLDER... [--rare]     each: pt_files/, labels.csv, {weak,strong,biased}.npz
python -m benchmarks.accuracy slides FOLDER... --encoder E   each: slides/, labels.csv, tumour/*.geojson
python -m benchmarks.accuracy suggest FOLDER...           as for bags
python -m benchmarks.accuracy max-tiles FOLDER... --encoder E
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import sem, t
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import zsmil_core as zsmil
from zsmil_core.cohort.selection import select_tiles
from zsmil_core.features.bag_file import write_bag
from zsmil_core.features.importing import read_features
from zsmil_core.mil.labelling import with_classes
from zsmil_core.shared.spreadsheet import read_rows
from zsmil_core.slides.sampling import spread_evenly

DRAWS, QUIET = 50, {"on_event": lambda _: None}


def labelled_only(cohort, ids, among=None):
    kept = (entry for entry in cohort.entries if among is None or entry.id in among)
    return replace(cohort, entries=tuple(entry if entry.id in ids else replace(entry, label=None) for entry in kept))


def with_a_rare_class(cohort, name):
    own, others = ([entry for entry in cohort.entries if (entry.label == name) == wanted] for wanted in (True, False))
    kept = np.random.default_rng(0).permutation(len(own))[: round(len(others) * 15 / 85)]
    return replace(cohort, entries=(*others, *(own[at] for at in kept)))


def bags(given):
    cells, sets = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for seed, folder in enumerate(given.folders):
        cohort = zsmil.read_cohort(folder, labels=folder / "labels.csv")
        cohort = with_a_rare_class(cohort, ("LUAD", "LUSC")[seed % 2]) if given.rare else cohort
        for quality in ("weak", "strong", "biased"):
            protocol = zsmil.Protocol(shots="1,4,16", draws=DRAWS, seed=seed)
            done = zsmil.evaluate(cohort, protocol, prototypes=folder / f"{quality}.npz", **QUIET)
            for line in done.evaluation.lines:
                cells[quality, line.shots][line.design.method].append(100 * line.mean["balanced_accuracy"])
            for row in read_rows(done.out / "evaluation" / "held-out.csv") if quality == "strong" else ():
                if (row["method"], row["shots"]) == ("anchored", "16"):
                    classes, sure = row["possible_classes"].split("; "), max(float(row["p_LUAD"]), float(row["p_LUSC"]))
                    sets[row["label"]].append(
                        (row["label"] in classes, len(classes), sure, row["label"] == row["prediction"])
                    )
    for cell, methods in cells.items():
        print(*cell, *(f"{name} {np.mean(values):.1f}" for name, values in methods.items()))
    print("mean", *(f"{name} {np.mean([cell[name] for cell in cells.values()]):.1f}" for name in methods))
    for name, rows in sets.items():
        print(name, "coverage, size, confidence, accuracy:", np.mean(rows, 0).round(3))


def slides(given):
    for seed, folder in enumerate(given.folders):
        cohort = zsmil.read_cohort(folder / "slides", labels=folder / "labels.csv")
        protocol = zsmil.Protocol(shots=4, draws=DRAWS, seed=seed)
        done = zsmil.evaluate(cohort, protocol, task="nsclc", encoder=given.encoder, **QUIET)
        outlined = zsmil.read_cohort(folder / "slides", annotations=folder / "tumour").entries
        tiles = {}
        for entry in with_classes(outlined, ["LUAD", "LUSC"], {}):
            bag = zsmil.read_bag(done.out / "features" / f"{entry.id}.h5")
            tiles[entry.id] = bag.features, np.isin(range(len(bag.features)), select_tiles(entry, bag).outlines[0][1])
        roles, areas = defaultdict(lambda: defaultdict(set)), []
        for row in read_rows(done.out / "evaluation" / "splits.csv"):
            roles[row["draw"]][row["role"]].add(row["slide_id"])
        for draw in roles.values():
            head = zsmil.train(
                labelled_only(cohort, draw["train"], draw["train"] | draw["pool"]), task="nsclc", **QUIET
            ).head
            areas.append(np.mean([roc_auc_score(tiles[n][1], head(tiles[n][0]).attention) for n in draw["test"]]))
        figures = (f"{line.design.method} {100 * line.mean['balanced_accuracy']:.1f}" for line in done.evaluation.lines)
        print(folder.name, *figures, f"lowest attention AUROC {min(areas):.3f}")


def max_tiles(given):
    """The stored features of whole slides are cut to the tiles that `--max-tiles` would have encoded."""
    right = defaultdict(list)
    for folder in given.folders:
        cohort = zsmil.read_cohort(folder / "slides", labels=folder / "labels.csv")
        features = zsmil.encode(cohort, encoder=given.encoder, **QUIET).out / "features"
        for most in (10, 25, 50, 100, 200, None):
            with tempfile.TemporaryDirectory() as scratch:
                for entry in cohort.entries:
                    bag = zsmil.read_bag(features / f"{entry.id}.h5")
                    rows = spread_evenly(bag.coords, bag.origin.side_level0)[:most]
                    write_bag(
                        Path(scratch, f"{entry.id}.h5"),
                        replace(bag, features=bag.features[rows], coords=bag.coords[rows]),
                    )
                protocol = zsmil.Protocol(shots=4, draws=DRAWS, method="anchored", folds=3)
                sample = zsmil.read_cohort(scratch, labels=folder / "labels.csv")
                done = zsmil.evaluate(sample, protocol, task="nsclc", out=features.parent, **QUIET)
            right[most].append(100 * done.evaluation.lines[-1].mean["balanced_accuracy"])
    print(*(f"{most or 'all'}: {np.mean(values):.1f}" for most, values in right.items()))


def suggest(given):
    """Each draw holds out 30% of the slides, and labels 8 and then 8 more of the rest. Random is a mean of three."""
    figures, rng = defaultdict(list), np.random.default_rng(0)
    for draw in range(DRAWS):
        folder = given.folders[draw % len(given.folders)]
        cohort = zsmil.read_cohort(folder, labels=folder / "labels.csv")
        test, pool = np.split(rng.permutation(np.array(cohort.entries, object)), [int(0.3 * len(cohort.entries))])
        held_out, ids = [read_features(entry.source, None, None).features for entry in test], [e.id for e in pool]
        with tempfile.TemporaryDirectory() as out:
            options, chosen, labelled = {"prototypes": folder / "weak.npz", "out": out, **QUIET}, set(), {}
            for _ in range(2):
                named = zsmil.suggest(labelled_only(cohort, chosen, set(ids)), **options).suggestions
                chosen = chosen | {one.slide_id for one in named}
                labelled["suggested", len(chosen)] = chosen
            sets = {key: [some] for key, some in labelled.items()}
            sets |= {("random", count): [set(rng.permutation(ids)[:count]) for _ in range(3)] for count in (8, 16, 32)}
            for key, tries in sets.items():
                heads = (zsmil.train(labelled_only(cohort, some, set(ids)), **options).head for some in tries)
                calls = ([head.info.classes[head(bag).probabilities.argmax()] for bag in held_out] for head in heads)
                figures[key].append(100 * np.mean([balanced_accuracy_score([e.label for e in test], c) for c in calls]))
    print(*(f"{kind} {count}: {np.mean(values):.1f}" for (kind, count), values in figures.items()))
    for count, other in ((8, 8), (16, 16), (16, 32)):
        gains = np.subtract(figures["suggested", count], figures["random", other])
        low, high = t.interval(0.95, DRAWS - 1, gains.mean(), sem(gains))
        print(f"{count} suggested less {other} random: {gains.mean():+.1f} ({low:+.1f} to {high:+.1f})")


if __name__ == "__main__":
    measures = {"bags": bags, "slides": slides, "suggest": suggest, "max-tiles": max_tiles}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rare", action="store_true", help="cut one class to 15%% of the cohort")
    parser.add_argument("--encoder")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)
