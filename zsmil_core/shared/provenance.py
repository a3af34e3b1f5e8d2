"""What features were made with, and from. These values are stored as JSON in feature and head files."""

from dataclasses import dataclass, field

from zsmil_core.shared.errors import RefusedError


@dataclass(frozen=True)
class Preprocessing:
    """How a square tile becomes the model's input."""

    size_px: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    interpolation: str


@dataclass(frozen=True)
class Embedding:
    """A feature space. The encoder's name is left out of comparisons: a moved model is the same model."""

    encoder: str = field(compare=False)
    fingerprint: str
    preprocessing: Preprocessing
    projected: bool = True
    weights: str | None = field(default=None, compare=False)
    """Where `--weights` found the model, so that later commands need not be told again."""

    def __str__(self) -> str:
        return f"{self.encoder} (fingerprint {self.fingerprint[-8:]})"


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

    @property
    def side_level0(self) -> int:
        return self.tiling.side_level0(slide_mpp=self.scan.mpp)
