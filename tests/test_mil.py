"""Tasks, prototypes and heads against the paper's equations, worked in NumPy."""

import numpy as np
import open_clip
import pytest
import torch

from zsmil_core import RefusedError
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.mil.networks import ZeroShotHead, ZsMilHead
from zsmil_core.mil.prototypes import Prototypes, make_prototypes
from zsmil_core.mil.task import load_task, task_from_classes
from zsmil_core.mil.training import Training, train_zs_mil
from zsmil_core.shared.prediction import Recipe


def unit(x):
    return (x / np.linalg.norm(x, axis=-1, keepdims=True)).astype(np.float32)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def outputs(head, features):
    with torch.no_grad():
        return [output.numpy() for output in head.eval()(torch.from_numpy(features))[:3]]


@pytest.mark.parametrize(
    ("name", "classes"), [("nsclc", "LUAD LUSC"), ("RCC", "CCRCC PRCC CHRCC"), ("brca", "IDC ILC")]
)
def test_built_in_tasks(name, classes):
    assert list(load_task(name).classes) == classes.split()


def test_a_task_file_keeps_its_words_as_text(tmp_path):
    (tmp_path / "t.yaml").write_text(
        "classes:\n  no: benign\n  01: ['a {b}', c]\ntemplates: ['{}', 'of {}']\n", "utf-16"
    )
    assert load_task(tmp_path / "t.yaml").prompts == {
        "no": ("benign", "of benign"),
        "01": ("a {b}", "of a {b}", "c", "of c"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classes: {a: x, a: y, b: z}", "twice"),
        ("classes: {a: x, A: y}", "used twice"),
        ("classes: {a: x}", "fewer than two"),
        ("classes: {a: x, b: X}", "described alike"),
        ("classes:\n  a: x\n  b:\n", "none of them empty"),
        ("classes: {a: x, b: y}\ntemplate: ['{}']", "unknown field `template`"),
        ("classes: {a: x, b: y}\ntemplates: [a slide]", "needs a {}"),
        ("classes: [a", "not a task"),
    ],
)
def test_faulty_tasks_are_refused(tmp_path, text, message):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(RefusedError, match=message):
        load_task(tmp_path / "t.yaml")


def test_classes_on_the_command_line():
    task = task_from_classes(["LUAD=adenocarcinoma", "normal lung", "luad = glands, pH=7"])
    assert task.classes == {"LUAD": ["adenocarcinoma", "glands, pH=7"], "normal lung": ["normal lung"]}


def test_prototypes_equal_open_clips_zero_shot_classifier(encoder):
    task = task_from_classes(["a=glands", "b=keratin"])
    model = open_clip.create_model(encoder).eval()
    tokenizer = open_clip.get_tokenizer(encoder)
    wanted = open_clip.build_zero_shot_classifier(model, tokenizer, ["glands", "keratin"], list(task.templates))
    ours = make_prototypes(task, find_encoder(encoder))
    assert np.allclose(ours.vectors, wanted.T, atol=1e-6)
    assert ours.logit_scale == pytest.approx(1 / 0.07)


RNG = np.random.default_rng(0)
TEXT, TILES = unit(RNG.normal(size=(3, 512))), RNG.normal(size=(40, 512)).astype(np.float32)


def test_zero_shot_is_the_mean_of_the_tiles_cosines():
    probabilities, attention, tile_scores = outputs(ZeroShotHead(torch.from_numpy(TEXT), 50.0), TILES)
    cosines = unit(TILES) @ TEXT.T
    assert np.allclose(probabilities, softmax(50 * cosines.mean(0)), atol=1e-6)
    assert np.allclose(tile_scores, 50 * (cosines - cosines.mean(1, keepdims=True)) / 40, atol=1e-6)
    assert np.allclose(attention, 1 / 40)


def test_zs_abmil_is_gated_attention_before_a_cosine_classifier():
    head = ZsMilHead(torch.from_numpy(TEXT), 50.0, torch.ones(3, dtype=torch.bool))
    assert sum(p.numel() for p in head.aggregator.parameters()) == 394_369
    assert np.array_equal(head.prototypes.detach(), TEXT)
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    v, v0, u, u0, w, _ = (p.detach().numpy() for p in head.aggregator.parameters())
    h = unit(TILES)
    weights = softmax((np.tanh(h @ v.T + v0) / (1 + np.exp(-h @ u.T - u0))) @ w[0])
    probabilities, attention, _ = outputs(head, TILES)
    assert np.allclose(attention, weights, atol=1e-5)
    assert np.allclose(
        probabilities, softmax(50 * unit(head.prototypes.detach().numpy()) @ unit(weights @ h)), atol=1e-4
    )


def bags(targets, seed):
    """Bags in which a quarter of the tiles lean towards the class's own axis, and all share a large direction."""
    rng = np.random.default_rng(seed)
    made = rng.normal(0, 0.1, (len(targets), 20, 16)) + np.eye(16)[-1]
    made[:, :5] += np.eye(16)[targets][:, None]
    return unit(made)


def train(text, targets, seed=0):
    readers = [lambda bag=bag: bag for bag in bags(targets, 1)]
    training = Training(Recipe(seed=seed), readers, targets)
    return train_zs_mil(Prototypes(text, 50.0), [training], torch.device("cpu"), lambda _: None)[0]


def calls(head, targets):
    return [int(outputs(head, bag)[0].argmax()) for bag in bags(targets, 2)]


def test_training_mends_biased_prompts_and_a_seed_repeats_it():
    text = unit(np.eye(16)[-2] + 0.2 * np.eye(16)[:2] + np.outer([0.07, 0], np.eye(16)[-1]))
    targets = [0, 1] * 10
    assert calls(ZeroShotHead(torch.from_numpy(text), 50.0), targets) == [0] * 20
    state = torch.get_rng_state()
    head = train(text, [0, 1] * 4)
    assert torch.equal(state, torch.get_rng_state())
    assert calls(head, targets) == targets
    assert torch.equal(head.prototypes, train(text, [0, 1] * 4).prototypes)
    assert not torch.equal(head.prototypes, train(text, [0, 1] * 4, seed=1).prototypes)


def test_a_class_without_labels_is_not_trained_away():
    text, targets = unit(np.eye(16)[-2] + 0.2 * np.eye(16)[:3]), [0, 1, 2] * 8
    assert calls(train(text, [0, 1] * 8), targets) == targets
