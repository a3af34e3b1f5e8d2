"""Where a model's files come from: a folder, or the model hub through its cache."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zsmil_core.shared.errors import RefusedError, cause_of

WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt")


@dataclass(frozen=True)
class Folder:
    """Files on this machine. Nothing is downloaded."""

    name: str
    path: Path
    given_weights: Path | None = None
    """A file, or a folder that holds one."""

    def file(self, *choices: str) -> Path:
        if found := _first(self.path, choices):
            return found
        raise RefusedError(f"{self.name} needs {' or '.join(choices)} in {self.path}. Put the model's own file there.")

    def weights(self, choices: tuple[str, ...], vocabulary: tuple[str, ...]) -> Path:
        place = self.given_weights or self.path
        if named := place if place.is_file() else _first(place, choices):
            return named
        found = sorted(file for kind in ("safetensors", "bin", "pth", "pt") for file in place.glob(f"[!.]*.{kind}"))
        if len(found) != 1:
            fault = f"several files of weights ({', '.join(file.name for file in found)})" if found else "no weights"
            raise RefusedError(f"{place} holds {fault}. Name the file of {self.name} with --weights FILE.")
        return found[0]

    def tokenizer(self, weights: Path, vocabulary: tuple[str, ...]) -> Path:
        return self.file(*vocabulary).parent


@dataclass(frozen=True)
class Hub:
    """A repository of the hub. What is cached is used without asking the hub, so a model never changes mid-study."""

    name: str
    id: str

    def cached(self, *choices: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError):  # a malformed id, which the download reports
            found = (try_to_load_from_cache(self.id, file) for file in choices)
            return next((Path(path) for path in found if isinstance(path, str)), None)
        return None

    def file(self, *choices: str) -> Path:
        if found := self.cached(*choices) or next(filter(None, map(self._download, choices)), None):
            return found
        raise RefusedError(
            f"{self.name}: {self._page} has no {' or '.join(choices)}. "
            "hf-hub:ID is for open_clip models and timm:ID for timm's; `zsmil encoders` lists the others."
        )

    def weights(self, choices: tuple[str, ...], vocabulary: tuple[str, ...]) -> Path:
        """Return the weights. The tokenizer is downloaded with them, so that the cache serves without a network."""
        if found := self.cached(*choices):
            return found
        found = self.file(*choices)
        if vocabulary:
            self._download_tokenizer(found, vocabulary)
        return found

    def tokenizer(self, weights: Path, vocabulary: tuple[str, ...]) -> Path:
        if not _first(weights.parent, vocabulary):
            self._download_tokenizer(weights, vocabulary)
        return Folder(self.name, weights.parent).tokenizer(weights, vocabulary)

    @property
    def _page(self) -> str:
        return f"https://huggingface.co/{self.id}"

    def _download_tokenizer(self, weights: Path, vocabulary: tuple[str, ...]) -> None:
        for file in (*_TOKENIZER_FILES, *vocabulary):  # the vocabulary is last, as the sign that all are there
            self._download(file, revision=weights.parent.name)

    def _download(self, file: str, revision: str | None = None) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.id, file, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # the hub's client and its transport share no base class
            raise RefusedError(self._why_not(error)) from error

    def _why_not(self, error: Exception) -> str:
        from huggingface_hub import errors

        cause = error.__cause__ or error if isinstance(error, errors.LocalEntryNotFoundError) else error
        log_in = f"Ask for access at {self._page}, then run `hf auth login`"
        offline = (
            f"run `hf download {self.id} --local-dir FOLDER` on a machine that reaches the hub, "
            "copy the folder here and give --weights FOLDER"
        )
        if isinstance(cause, errors.GatedRepoError):
            return f"{self.name} is gated, and this machine has no access to it. {log_in}."
        if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
            return f"{self.name}: the hub has no {self.id}. Check the name. For a private model, run `hf auth login`."
        if isinstance(cause, errors.HfHubHTTPError) and (status := cause.response.status_code) in (401, 403):
            return (
                f"{self.name} was refused by the hub or a proxy (HTTP {status}). Behind a proxy, {offline}. "
                f"Does `zsmil encoders` list it as gated? {log_in} with a token that may read gated models."
            )
        return f"{self.name} is not cached, and cannot be downloaded ({cause_of(cause)}). With no network, {offline}."


Source = Folder | Hub


def _first(folder: Path, choices: tuple[str, ...]) -> Path | None:
    return next((folder / file for file in choices if (folder / file).is_file()), None)
