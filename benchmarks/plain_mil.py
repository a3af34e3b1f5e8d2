"""ZS-MIL as one would first write it from the papers' equations: the benchmarks' baseline, and the tests' reference."""

import math

import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize, pad


class Abmil(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.v, self.u, self.w = nn.Linear(dim, 384), nn.Linear(dim, 384), nn.Linear(384, 1)
        self.drop = nn.Dropout(0.25)

    def forward(self, h):
        return self.w(self.drop(self.v(h).tanh()) * self.drop(self.u(h).sigmoid()))[:, 0].softmax(0) @ h


class Nystrom(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(dim), nn.Linear(dim, 3 * dim, bias=False)
        self.residual = nn.Conv2d(8, 8, (33, 1), padding=(16, 0), groups=8, bias=False)
        self.out = nn.Sequential(nn.Linear(dim, dim), nn.Dropout(0.1))

    def forward(self, x):
        padded = pad(self.norm(x), (0, 0, -len(x) % 256, 0))
        q, k, v = (part.unflatten(1, (8, -1)).transpose(0, 1) for part in self.qkv(padded).chunk(3, 1))
        q = q / math.sqrt(q.shape[-1])
        q_mean, k_mean = (part.unflatten(1, (256, -1)).mean(2) for part in (q, k))
        f, a, b = ((left @ right.mT).softmax(-1) for left, right in ((q, k_mean), (q_mean, k_mean), (q_mean, k)))
        z, eye = a.mT / (a.sum(-1).max() * a.sum(-2).max()), torch.eye(256, dtype=x.dtype)
        for _ in range(6):
            az = a @ z
            z = z @ (13 * eye - az @ (15 * eye - az @ (7 * eye - az))) / 4
        heads = (f @ z) @ (b @ v) + self.residual(v[None])[0]
        return x + self.out(heads.transpose(0, 1).flatten(1))[-len(x) :]


class TransMil(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.class_token = nn.Parameter(torch.randn(1, dim))
        self.first, self.last = Nystrom(dim), Nystrom(dim)
        self.position = nn.ModuleList(nn.Conv2d(dim, dim, size, padding=size // 2, groups=dim) for size in (7, 5, 3))
        self.norm = nn.LayerNorm(dim)

    def forward(self, h):
        side = math.ceil(math.sqrt(len(h)))
        x = self.first(torch.cat([self.class_token, h, h[: side * side - len(h)]]))
        grid = x[1:].T.reshape(1, -1, side, side)
        grid = grid + sum(conv(grid) for conv in self.position)
        return self.norm(self.last(torch.cat([x[:1], grid[0].flatten(1).T])))[0]


class ZsMil(nn.Module):
    def __init__(self, text, aggregator, init="zero-shot", scale=56.35):
        super().__init__()
        fixed = {"bgap": lambda h: h.mean(0), "bgmp": lambda h: h.amax(0)}
        self.pool = fixed.get(aggregator) or {"abmil": Abmil, "transmil": TransMil}[aggregator](text.shape[1])
        self.w, self.scale = nn.Parameter(text.clone()), scale
        if init != "zero-shot":
            getattr(nn.init, init.replace("-", "_") + "_")(self.w)

    def forward(self, h):
        return self.scale * normalize(self.w, dim=1) @ normalize(self.pool(normalize(h, dim=1)), dim=0)


def train(model, bags, targets, orders):
    """One bag a step, with one order of the bags for each epoch."""
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=1e-5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(orders))
    for order in orders:
        for index in order:
            optimiser.zero_grad()
            cross_entropy(model(bags[index]), torch.tensor(targets[index])).backward()
            optimiser.step()
        schedule.step()
    return model.eval()
