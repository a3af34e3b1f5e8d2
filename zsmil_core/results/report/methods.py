"""The report's methods paragraph."""

from importlib.metadata import version
from pathlib import PureWindowsPath

from zsmil_core.encoders.catalogue import row_of
from zsmil_core.results.wording import describe_head
from zsmil_core.shared.events import counted
from zsmil_core.shared.prediction import HeadInfo


def _how(info: HeadInfo) -> str:
    if info.method == "zs-mil":
        return "The tiles were pooled, and classified by their cosine to a prototype of each class (ZS-MIL)."
    if info.method == "zero-shot":
        return "Each slide's call is the class whose prototype its tiles resemble most on average (MI-Zero)."
    pooled = "weighted by how unlike the background they are" if info.attends_by_text else "averaged"
    if not info.training:
        return f"Tiles were {pooled}, and each slide's call is the class whose prototype they resemble most."
    anchor = " anchored to the prototypes" if info.start else ""
    return (
        f"Tiles were {pooled}, and classified by a Bayesian linear model{anchor}, "
        "on features centred with the help of the unlabelled slides. Probabilities take the classes to be equally "
        "likely beforehand."
    )


def methods_text(info: HeadInfo, head_id: str, *, sampled: int) -> str:
    tiling = f"Tissue was cut into {info.tiling}." if info.tiling else "The features do not record their tiling."
    tiling += f" Of {counted(sampled, 'slide')}, only an evenly spread sample of the tiles was used." if sampled else ""
    encoder = "The features do not record their encoder."
    if embedding := info.embedding:
        row = row_of(embedding.encoder)
        name = str(embedding)
        if embedding.encoder.startswith("local-dir:"):  # a report is passed on, and the path says whose disk it was
            folder = PureWindowsPath(embedding.encoder.removeprefix("local-dir:")).name  # it parts at either slash
            name = name.replace(embedding.encoder, f"the model in the folder {folder}")
        encoder = f"Tiles were encoded with {name}, frozen. Its licence: {row.licence if row else 'see its source'}."
    settings = f" Only each class's {info.top_k} best tiles counted." if info.top_k else ""
    if recipe := info.recipe:
        settings = (
            f" The prototypes' start was {recipe.init}; training took {recipe.epochs} epochs of AdamW (rate "
            f"{recipe.learning_rate:g}, weight decay {recipe.weight_decay:g}, seed {recipe.seed})."
        )
    return (
        f"Slides were classified as {', '.join(info.classes)} with zsmil {version('zsmil')}. {tiling} {encoder} "
        f"The head (head-{head_id}) was {describe_head(info)}. {_how(info)}{settings}"
    )
