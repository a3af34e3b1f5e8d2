"""slide2vec's part in `benchmarks.peers`. It reads tiles of 224 px, and has no half precision on a CPU."""

import slide2vec
import torch
from hs2p.configs import PreviewConfig
from torchvision.transforms import v2

from benchmarks.peers_job import CORES, NORMALISE, Tower, serve


def prepare(job):
    model, best = job["model"], job["setting"] != "defaults"
    on_cpu, name = job["device"] == "cpu", f"{model['encoder'].removeprefix('timm:')}-{'best' if best else 'defaults'}"

    @slide2vec.register_encoder(
        name,
        encode_dim=768,
        input_size=224,
        supports_variable_input_size=False,
        supported_spacing_um=0.5,
        precision="fp32" if on_cpu else "fp16",
    )
    class Encoder(slide2vec.TorchTileEncoder):
        encode_dim = 768

        def __init__(self, *, output_variant=None):
            self._attach_model(Tower(model), output_variant=output_variant)

        def get_transform(self):
            scale = v2.ToDtype(torch.float32, scale=True)
            return v2.Compose([v2.ToImage(), scale, v2.Normalize(NORMALISE.mean, NORMALISE.std)])

        get_normalization_transform = get_transform

        def encode_tiles(self, batch):
            return self._model(batch)

    loaded = slide2vec.Model.from_preset(name, device=job["device"])
    batch, workers = (job["batch"], 0) if on_cpu else (256, CORES)
    options = {"batch_size": batch, "num_workers_per_gpu": workers} if best else {}
    preprocessing = slide2vec.PreprocessingConfig(**{"preview": PreviewConfig()} if best else {})  # no pictures

    def encode(slide, out):
        execution = slide2vec.ExecutionOptions(output_dir=out, num_gpus=1, **options)
        done = slide2vec.Pipeline(loaded, preprocessing, execution=execution).run([slide])
        return done.tile_artifacts[0].num_tiles

    return encode


if __name__ == "__main__":
    serve(prepare)
