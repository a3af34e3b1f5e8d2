"""The report's methods paragraph."""

from importlib.metadata import version

from zsmil_core.encoders.catalogue import row_of
from zsmil_core.results.wording import describe_head
from zsmil_core.shared.prediction import HeadInfo

_HOW = {
    "zero-shot": "Each slide's call is the class whose prompts its tiles resemble most on average (MI-Zero).",
    "zs-mil": "The tiles were pooled, and classified by their cosine to a prototype of each class (ZS-MIL).",
    "anchored": "Tiles were weighted by how unlike the background prompts they are, where there were such prompts, and "
    "classified by a Bayesian linear model anchored to the class prompts. Probabilities take the classes to be "
    "equally likely beforehand.",
}


def methods_text(info: HeadInfo, head_id: str) -> str:
    tiling = f"Tissue was cut into {info.tiling}." if info.tiling else "The features do not record their tiling."
    encoder = "The features do not record their encoder."
    if embedding := info.embedding:
        row = row_of(embedding.encoder)
        name = str(embedding)
        if embedding.encoder.startswith("local-dir:"):  # a report is passed on, and the path says whose disk it was
            name = name.replace(
                embedding.encoder,
                f"the model in the folder {embedding.encoder.replace(chr(92), '/').rpartition('/')[2]}",
            )
        encoder = f"Tiles were encoded with {name}, frozen. Its licence: {row.licence if row else 'see its source'}."
    settings = f" Only each class's {info.top_k} best tiles counted." if info.top_k else ""
    if recipe := info.recipe:
        settings = (
            f" The prototypes' start was {recipe.init}; training took {recipe.epochs} epochs of AdamW (rate "
            f"{recipe.learning_rate:g}, weight decay {recipe.weight_decay:g}, seed {recipe.seed})."
        )
    return (
        f"Slides were classified as {', '.join(info.classes)} with zsmil {version('zsmil')}. {tiling} {encoder} "
        f"The head (head-{head_id}) was {describe_head(info)}. {_HOW[info.method]}{settings}"
    )
