"""Where a classifier starts: from ready prototypes, from text, or from the labelled bags' means."""

from pathlib import Path

from zsmil_core.encoders import catalogue
from zsmil_core.features.choosing import unknown_origin
from zsmil_core.features.supply import FeatureSupply
from zsmil_core.mil.labelling import classes_taught
from zsmil_core.mil.lesson import Lesson
from zsmil_core.mil.prototypes import Prototypes, cached_prototypes
from zsmil_core.shared.errors import RefusedError
from zsmil_core.shared.events import Notice, OnEvent
from zsmil_core.shared.provenance import Space


def choose_start(lesson: Lesson, supply: FeatureSupply, cache: Path, on_event: OnEvent) -> Prototypes | None:
    """Return prototypes in the features' space, or None if the classes are to start from their means."""
    embedding = supply.space.embedding
    if ready := lesson.ready:
        _check_fit(ready.prototypes, Space(ready.embedding, None), supply.space)
        if ready.embedding and not embedding:
            text = f"The prototypes are of {ready.embedding}, and the features do not say what made them"
            on_event(Notice(f"{text}. If they are not in its text space, the calls are noise.", warning=True))
        supply.projection = ready.projection
        return ready.prototypes
    if not lesson.task.has_words:
        return None
    if embedding and catalogue.has_text(embedding.encoder):
        fingerprint = embedding.fingerprint or supply.encoder.embedding.fingerprint or ""
        prototypes = cached_prototypes(lesson.task, fingerprint, lambda: supply.encoder, cache)
        _check_fit(prototypes, Space(embedding, None), supply.space)
        return prototypes
    if not embedding and lesson.task_was_given:
        raise unknown_origin("text prompts cannot be trusted on them", " Or leave out the task, to learn from labels.")
    why = f"zsmil has no text tower for {embedding.encoder}" if embedding else "The features' encoder is not known"
    taught = {name for entry in lesson.labelled for name in classes_taught(entry)}
    if missing := [name for name in lesson.task.classes if name not in taught]:
        raise RefusedError(
            f"{why}, so there is no zero-shot, and each class needs a label: {', '.join(missing)} has none to learn "
            "from. Label slides and leave out --method zero-shot, or use a vision-language encoder."
        )
    on_event(Notice(f"{why}, so the prompts are not used: the classes are learnt from the labelled tiles alone."))
    return None


def _check_fit(prototypes: Prototypes, theirs: Space, features: Space) -> None:
    theirs = Space(theirs.embedding, None, prototypes.vectors.shape[1])
    if not theirs.agrees_with(features):
        raise RefusedError(
            f"The prototypes ({theirs}) do not fit the features ({features}). Make both with one encoder."
        )
