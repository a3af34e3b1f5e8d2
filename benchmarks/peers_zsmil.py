"""zsmil's part in `benchmarks.peers`: the steps of `zsmil encode`, with the model kept from one slide to the next."""

from benchmarks.peers_job import serve
from zsmil_core.encoders.catalogue import find_encoder
from zsmil_core.encoders.devices import pick_device
from zsmil_core.encoders.runner import Runner
from zsmil_core.features.bag_file import write_bag
from zsmil_core.features.encoding import encode_slides
from zsmil_core.shared.entries import Slide
from zsmil_core.shared.provenance import Tiling
from zsmil_core.slides.identity import Fingerprints


def prepare(job):
    encoder, tiling = find_encoder(job["model"]["encoder"], job["model"]["folder"]), Tiling()
    runner = Runner(encoder, tiling.size_px, pick_device(job["device"]), print)

    def encode(slide, out):
        ((_, bag),) = encode_slides(
            [Slide(slide)], runner, encoder.embedding, tiling, Fingerprints(out), workers=None, on_event=print
        )
        write_bag(out / "features.h5", bag)
        return len(bag.features)

    return encode


if __name__ == "__main__":
    serve(prepare)
