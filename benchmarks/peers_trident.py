"""TRIDENT's part in `benchmarks.peers`. Tissue is found by Otsu's method, since its default network is far slower."""

import h5py
import torch
from torchvision import transforms
from trident import Processor
from trident.patch_encoder_models import CustomInferenceEncoder
from trident.segmentation_models.load import segmentation_model_factory

from benchmarks.peers_job import NORMALISE, Tower, half, serve


def prepare(job):
    model, best = job["model"], job["setting"] != "defaults"
    device, on_cpu = job["device"], job["device"] == "cpu"
    resize = transforms.Resize(224, transforms.InterpolationMode.BICUBIC)
    transform = transforms.Compose([resize, transforms.ToTensor(), NORMALISE])
    # Its own KEEP asks for float16 on a CPU too, where that is mostly emulated. It gets float32 there.
    precision = torch.float32 if on_cpu and not best else half(device)
    encoder = CustomInferenceEncoder("model", Tower(model), transform, precision).to(device)
    segmenter = segmentation_model_factory("otsu")
    options, batch = ({"max_workers": 0}, job["batch"]) if on_cpu else ({"reader_type": "cucim"}, 128)
    options, batch = (options, batch) if best else ({}, 64)

    def encode(slide, out):
        work = Processor(job_dir=str(out), wsi_source=str(slide.parent), **options)
        work.run_segmentation_job(segmenter, segmenter.target_mag, holes_are_tissue=True, batch_size=64, device="cpu")
        work.run_patching_job(target_magnification=20, patch_size=256, overlap=0)
        work.run_patch_feature_extraction_job("20x_256px_0px_overlap", encoder, device, "h5", batch)
        with h5py.File(next(out.glob("*/features_model/*.h5"))) as file:
            return len(file["features"])

    return encode


if __name__ == "__main__":
    serve(prepare)
