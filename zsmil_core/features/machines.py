"""Where slides are encoded: on one device, on several, or on a cluster."""

from collections.abc import Collection, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from zsmil_core.encoders.encoder import Encoder
from zsmil_core.features.cluster import cluster_lines
from zsmil_core.features.dealing import encode_on
from zsmil_core.features.processes import device_lines
from zsmil_core.features.station import Lot, Setup
from zsmil_core.shared.entries import Bag, Slide
from zsmil_core.shared.events import Notice, OnEvent, counted
from zsmil_core.shared.workers import usable_cores
from zsmil_core.slides.identity import size_bytes
from zsmil_core.slides.sampling import Wanted


@dataclass(frozen=True)
class Machines:
    device: str
    workers: int | None
    ray: str | None

    def encode(
        self,
        slides: Mapping[Slide, Wanted | None],
        labelled: Collection[Slide],
        encoder: Encoder,
        setup: Setup,
        on_event: OnEvent,
    ) -> Generator[tuple[Slide, Bag | str]]:
        """Yield each slide with its bag or the reason that it has none. One device takes them in the order given."""

        def announce(where: object) -> None:
            on_event(Notice(f"Encoding {counted(len(slides), 'slide')} on {where}, as {setup.tiling}."))

        def in_order() -> dict[Slide, Wanted | None]:
            return dict(sorted(slides.items(), key=lambda item: (item[0] not in labelled, -_size(item[0]))))

        if self.ray is not None:
            with cluster_lines(self.ray, setup, self.device, self.workers, len(slides)) as lines:
                announce(counted(len(lines), "Ray worker"))
                yield from encode_on(lines, in_order(), on_event)
            return

        from zsmil_core.encoders.devices import occupy, pick_devices
        from zsmil_core.encoders.runner import Runner

        devices = pick_devices(self.device)[: len(slides)]
        names = list(map(str, devices))
        announce("cpu (PyTorch finds no GPU)" if [self.device, *names] == ["auto", "cpu"] else ", ".join(names))
        if len(devices) > 1:
            yield from encode_on(device_lines(setup, names, self.workers), in_order(), on_event)
            return
        occupy(devices[0], usable_cores())
        runner = Runner(encoder, setup.tiling.size_px, devices[0], on_event)
        yield from setup.encode(Lot(slides), runner, self.workers, on_event)


def _size(slide: Slide) -> int:
    with suppress(OSError):  # encoding meets the same fault, and reports it
        return size_bytes(slide.path)
    return 0
