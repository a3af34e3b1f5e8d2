"""LazySlide's part in `benchmarks.peers`."""

import lazyslide
import torch
from lazyslide_models.base import get_default_transform
from wsidata import open_wsi

from benchmarks.peers_job import CORES, Tower, half, serve


def prepare(job):
    model, best = job["model"], job["setting"] != "defaults"
    device = job["device"]
    tower, transform = Tower(model).to(device), get_default_transform((224, 224), crop_pct=1.0)
    options, reader = {}, None
    if best:
        options = {"amp": half(device).itemsize == 2, "autocast_dtype": half(device), "batch_size": job["batch"]}
    if best and device != "cpu":
        options, reader = options | {"batch_size": 64, "num_workers": CORES}, "cucim"
    if job["setting"] == "compiled":  # as its option does for its own models, but before the clock starts
        tower.compile()
        with torch.autocast(torch.device(device).type, half(device), options["amp"]), torch.inference_mode():
            for size in (options["batch_size"], 3, 1):
                tower(torch.zeros(size, 3, 224, 224, device=device))

    def encode(slide, out):
        wsi = open_wsi(slide, store=str(out), reader=reader)
        lazyslide.pp.find_tissues(wsi)
        lazyslide.pp.tile_tissues(wsi, 256, mpp=0.5)
        lazyslide.tl.feature_extraction(wsi, tower, model_name="model", transform=transform, device=device, **options)
        wsi.write()
        return wsi.tables["model_tiles"].n_obs

    return encode


if __name__ == "__main__":
    serve(prepare)
