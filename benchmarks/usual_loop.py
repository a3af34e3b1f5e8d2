"""The loop that most tools share: OpenSlide a tile at a time, Pillow, torchvision and a DataLoader."""

import h5py
import loky
import open_clip
import openslide
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Tiles(Dataset):
    def __init__(self, path, coords, side, transform):
        self.path, self.coords, self.side, self.transform = path, coords.tolist(), side, transform
        self.slide = None

    def __len__(self):
        return len(self.coords)

    def __getitem__(self, index):
        self.slide = self.slide or openslide.OpenSlide(self.path)
        tile = self.slide.read_region(self.coords[index], 0, (self.side, self.side)).convert("RGB")
        return self.transform(tile.resize((256, 256), Image.Resampling.BICUBIC))


def loader(path, coords, side, transform, device):
    cuda = device.type == "cuda"
    tiles = Tiles(path, coords, side, transform)
    return DataLoader(tiles, batch_size=256 if cuda else 16, num_workers=loky.cpu_count(), pin_memory=cuda)


def encode(path, coords, side, encoder, device, out):
    """Store a slide's features, in float32 on a CPU and under autocast elsewhere, and return them."""
    model, transform = open_clip.create_model_from_pretrained(encoder, device=device)
    model.eval()
    with torch.inference_mode(), torch.autocast(device.type, enabled=device.type != "cpu"):
        batches = loader(path, coords, side, transform, device)
        features = [model.encode_image(batch.to(device, non_blocking=True), normalize=True) for batch in batches]
    features = torch.cat(features).float().cpu().numpy()
    with h5py.File(out, "w") as file:
        file["features"], file["coords"] = features, coords
    return features
