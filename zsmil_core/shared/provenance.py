"""What features were made with, and from. These values are stored as JSON in feature and head files."""

import math
from dataclasses import dataclass

from zsmil_core.shared.errors import RefusedError


@dataclass(frozen=True)
class Preprocessing:
    """How a square tile becomes the model's input."""

    size_px: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    interpolation: str
    resized_px: int | None = None
    """If set, the tile is resized to this, and the middle `size_px` are cut out."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """A feature space. Where there is a fingerprint, the name does not count: a moved model is the same model."""

    encoder: str
    fingerprint: str | None
    preprocessing: Preprocessing | None
    """Other tools' files record neither this nor the fingerprint."""
    projected: bool = True
    weights: str | None = None
    """Where `--weights` found the model, so that later commands need not be told again."""

    def __hash__(self) -> int:
        return hash((self.fingerprint or self.encoder, self.projected))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Embedding)
            and (self.fingerprint, self.preprocessing) == (other.fingerprint, other.preprocessing)
            and self.agrees_with(other)
        )

    def agrees_with(self, other: "Embedding") -> bool:
        """Return whether nothing that is known of both sets them apart."""
        if not (self.fingerprint and other.fingerprint):
            return (self.encoder, self.projected) == (other.encoder, other.projected)
        preprocessing = {self.preprocessing, other.preprocessing} - {None}
        return (self.fingerprint, self.projected) == (other.fingerprint, other.projected) and len(preprocessing) < 2

    def __str__(self) -> str:
        name = self.encoder + ("" if self.projected else ":unprojected")
        return f"{name} (fingerprint {self.fingerprint[-8:]})" if self.fingerprint else name


@dataclass(frozen=True)
class Tiling:
    """Square tiles with no overlap. The defaults are the paper's 256 px at 20x."""

    size_px: int = 256
    mpp: float = 0.5

    def __post_init__(self) -> None:
        if not 16 <= self.size_px <= 2048:
            raise RefusedError(f"--tile-size {self.size_px} is out of range. Give 16 to 2048 pixels.")
        if not 0.1 <= self.mpp <= 16:
            raise RefusedError(f"--mpp {self.mpp:g} is out of range. Give 0.1 to 16 µm per pixel; 20x is 0.5.")

    def side_level0(self, *, slide_mpp: float) -> int:
        """Return the side of one tile in the slide's full-resolution pixels."""
        return round(self.size_px * self.mpp / slide_mpp)

    def is_near(self, other: "Tiling") -> bool:
        """Other tools state a nominal magnification, or each slide's own pixel size."""
        return self.size_px == other.size_px and math.isclose(self.mpp, other.mpp, rel_tol=0.1)

    def __str__(self) -> str:
        return f"{self.size_px} px tiles at {self.mpp:g} µm/px"


@dataclass(frozen=True)
class Box:
    """A rectangle in level-0 pixels."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Scan:
    """A slide as it was when its tiles were cut."""

    fingerprint: str
    size_bytes: int
    width: int
    height: int
    bounds: Box
    """The scanned area. QuPath puts its origin at this corner."""
    stated_mpp: tuple[float, float] | None
    """What the file says, in x and y, believable or not."""
    mpp: float
    """What the tiles were cut by."""
    aspect: float = 1.0
    """A pixel's height over its width. Unless it is 1, `mpp` is the longer of the two."""
    cores: int = 0
    """How many were found, if it looks like a tissue microarray."""
    warnings: tuple[str, ...] = ()
    """What the user should know of this slide. Each follows its name and a colon."""


@dataclass(frozen=True)
class Origin:
    """All that decides a slide's features."""

    scan: Scan
    embedding: Embedding
    tiling: Tiling
    is_sample: bool = False

    @property
    def side_level0(self) -> int:
        return self.tiling.side_level0(slide_mpp=self.scan.mpp)

    @property
    def fingerprint(self) -> str:
        return self.scan.fingerprint

    @property
    def frame(self) -> Scan:
        return self.scan

    @property
    def mpp(self) -> float:
        return self.scan.mpp


@dataclass(frozen=True)
class Imported:
    """What is known of the features in another tool's file."""

    fingerprint: str
    """Of the features themselves."""
    side_level0: int
    """0 if the tiles have no positions."""
    frame: Box | None
    """The slide's scanned area."""
    mpp: float | None


@dataclass(frozen=True)
class Space:
    """What a set of features has in common. None stands for what is not known."""

    embedding: Embedding | None
    tiling: Tiling | None
    dim: int | None = None

    def agrees_with(self, other: "Space") -> bool:
        if self.embedding and other.embedding and not self.embedding.agrees_with(other.embedding):
            return False
        if self.tiling and other.tiling and self.tiling != other.tiling:
            are_ours = all(space.embedding and space.embedding.preprocessing for space in (self, other))
            if are_ours or not self.tiling.is_near(other.tiling):
                return False
        return None in (self.dim, other.dim) or self.dim == other.dim

    def __str__(self) -> str:
        parts = self.embedding or "an unknown encoder", self.tiling, self.dim and f"{self.dim} dimensions"
        return ", ".join(str(part) for part in parts if part)


def check_match(spaces: dict[str, Space | None]) -> None:
    known = [(name, space) for name, space in spaces.items() if space]
    for number, (name, space) in enumerate(known):
        for other_name, other in known[:number]:
            if not space.agrees_with(other):
                raise RefusedError(
                    f"Encoder, tiling and dimensions must match, but these differ. From {other_name}: {other}. "
                    f"From {name}: {space}. Leave out what differs, or encode the slides again."
                )
