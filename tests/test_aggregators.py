"""The paper's heads against its equations, worked apart from the package."""

import numpy as np
import pytest
import torch

from benchmarks import plain_mil
from zsmil_core.mil.aggregators import dropout_by_bytes
from zsmil_core.mil.networks import AGGREGATORS, RANDOM_STARTS, ZeroShotHead, ZsMilHead
from zsmil_core.mil.prototypes import Prototypes, unit
from zsmil_core.mil.training import Training, train_zs_mil
from zsmil_core.shared.prediction import Recipe

CPU = torch.device("cpu")


def vectors(count, dim=32, seed=0):
    return unit(np.random.default_rng(seed).normal(size=(count, dim)).astype(np.float32))


def head_of(aggregator, classes=3, dim=32, init="zero-shot"):
    torch.manual_seed(0)
    labelled = torch.ones(classes, dtype=torch.bool)
    return ZsMilHead(torch.from_numpy(vectors(classes, dim, 9)), 56.35, labelled, aggregator, init).eval()


def plain_twin(head, aggregator):
    twin = plain_mil.ZsMil(head.prototypes.detach(), aggregator).eval()
    if aggregator in ("abmil", "transmil"):
        for ours, theirs in zip(head.aggregator.parameters(), twin.pool.parameters(), strict=True):
            theirs.data = ours.data.clone()
    return twin


@pytest.mark.parametrize(("name", "count"), [("bgap", 0), ("bgmp", 0), ("abmil", 394_369), ("transmil", 2_146_320)])
def test_parameters_at_512_dimensions(name, count):
    assert sum(p.numel() for p in AGGREGATORS[name](512).parameters()) == count


@pytest.mark.parametrize("tiles", [1, 2, 42, 255, 256, 500, 2600])
@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_probabilities_and_gradients_equal_the_equations(aggregator, tiles):
    head, bag = head_of(aggregator).double(), torch.from_numpy(vectors(tiles)).double()
    for parameter in head.aggregator.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    twin = plain_twin(head, aggregator)
    twin.scale = float(head.logit_scale)
    wanted = twin(bag)
    assert torch.allclose(head(bag)[0], wanted.softmax(0), atol=1e-6)
    ours = torch.autograd.grad(head.pooled_logits(bag)[0], list(head.parameters()))
    for got, theirs in zip(ours, torch.autograd.grad(wanted[0], list(twin.parameters())), strict=True):
        assert torch.allclose(got, theirs, atol=1e-5, rtol=1e-5)


def test_dropout_by_bytes_drops_its_share_everywhere_and_keeps_the_mean():
    torch.manual_seed(0)
    first, second = (dropout_by_bytes(torch.ones(4096, 384), 7 / 16) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 16 / 9])
    assert ((first == 0).float().mean(0) - 7 / 16).abs().max() < 0.035
    assert float((first * second).mean()) == pytest.approx(1, abs=0.01)


def test_training_on_a_large_bag_follows_the_exact_gradients():
    head, bag = head_of("abmil"), torch.from_numpy(vectors(2000))
    twin = plain_twin(head, "abmil")
    head.train().aggregator.dropout.p = 0
    ours, exact = (
        torch.autograd.grad(logits[0], list(model.parameters()))
        for logits, model in ((head.pooled_logits(bag), head), (twin(bag), twin))
    )
    for got, wanted in zip(ours, exact, strict=True):
        assert wanted.ndim == 1 or (got - wanted).norm() < 0.02 * wanted.norm()


@pytest.mark.parametrize(("classes", "tiles", "dim"), [(2, 1, 12), (7, 3, 4), (2, 100_000, 16)])
@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_any_number_of_classes_and_tiles(aggregator, classes, tiles, dim):
    with torch.no_grad():
        probabilities, attention, scores, *_ = head_of(aggregator, classes, dim)(torch.from_numpy(vectors(tiles, dim)))
    assert (probabilities.shape, attention.shape, scores.shape) == ((classes,), (tiles,), (tiles, classes))
    assert [float(probabilities.sum()), float(attention.sum())] == pytest.approx([1, 1], abs=1e-3)
    assert scores.isfinite().all()


@pytest.mark.parametrize("top", [1, 5, 50])
def test_top_k_is_the_mean_of_each_classs_highest_cosines(top):
    text, bag = vectors(3, seed=1), vectors(20)
    probabilities = ZeroShotHead(torch.from_numpy(text), 10.0, top)(torch.from_numpy(bag))[0]
    odds = np.exp(10 * np.sort(bag @ text.T, axis=0)[-top:].mean(0))
    assert np.allclose(probabilities, odds / odds.sum(), atol=1e-6)


@pytest.mark.parametrize("init", RANDOM_STARTS)
def test_random_starts_have_their_authors_spread_and_shape(init):
    weights = head_of("bgap", 100, 400, init).prototypes.detach()
    variance = 2 / 400 if init.startswith("kaiming") else 2 / (400 + 100)
    assert float(weights.var()) == pytest.approx(variance, rel=0.03)
    assert (float(weights.abs().max()) <= (3 * variance) ** 0.5) == init.endswith("uniform")


def training(aggregator, seed):
    bags = [vectors(3 + 5 * number, seed=10 * seed + number) for number in range(4)]
    return Training(Recipe(aggregator, seed=seed), [bag.copy for bag in bags], [0, 1, 1, 0])


@pytest.mark.parametrize("aggregator", ["bgap", "bgmp"])
def test_training_follows_the_authors_recipe(aggregator):
    text, taught, rng = vectors(2, seed=9), training(aggregator, 3), np.random.default_rng(3)
    [head] = train_zs_mil(Prototypes(text, 56.35), [taught], CPU, lambda _: None)
    bags, orders = [torch.from_numpy(bag()) for bag in taught.bags], [rng.permutation(4) for _ in range(20)]
    twin = plain_mil.train(plain_mil.ZsMil(torch.from_numpy(text), aggregator), bags, taught.targets, orders)
    assert torch.allclose(head.prototypes, twin.w, atol=1e-5)
    assert not torch.allclose(head.prototypes, torch.from_numpy(text), atol=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("aggregator", ["bgap", "bgmp", "abmil"])
def test_a_batch_of_draws_learns_what_each_learns_alone(aggregator, device, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, x: x)  # its random numbers differ in a batch
    start, trainings = Prototypes(vectors(2, seed=9), 56.35), [training(aggregator, seed) for seed in range(3)]
    bag = torch.from_numpy(vectors(30))
    for together, one in zip(train_zs_mil(start, trainings, torch.device(device), print), trainings, strict=True):
        [alone] = train_zs_mil(start, [one], CPU, print)
        assert torch.allclose(together.pooled_logits(bag), alone.pooled_logits(bag), atol=0.01)
