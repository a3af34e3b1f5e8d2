"""What a task leaves unsaid about the tissue that is none of its classes."""

import re
from collections.abc import Mapping, Sequence

from zsmil_core.shared.names import name_key

_GENERAL = {
    "normal tissue": "normal|benign",
    "benign tissue with no tumour": "normal|benign",
    "fibrous stroma": "strom|fibr",
    "adipose tissue": "adip|fat",
    "smooth muscle": "musc",
    "blood": "blood|morrhag",
    "necrosis": "necro",
    "inflammation": "inflam|itis|lymph",
    "blurred tissue that is out of focus": "blur|focus",
    "pen ink on the glass": "ink",
    "empty glass": "glass|empty",
}
"""Each kind of background, with the words by which a class would claim it for itself."""
_ABSENCE = re.compile(
    r"(normal|benign|healthy)( .*)?|(no|non|not)[ _-]?(tumou?r|cancer|carcinoma|metasta|malignan|lesion).*"
)


def general_background(classes: Mapping[str, Sequence[str]], negative: str | None) -> list[str]:
    said = name_key(" ".join(word for name, words in classes.items() if name != negative for word in (name, *words)))
    return [kind for kind, claimed_by in _GENERAL.items() if not re.search(claimed_by, said)]


def negative_class(classes: Mapping[str, Sequence[str]]) -> str | None:
    """Return the one class whose name or first description says that it is the absence of the others."""
    found = [
        name for name, words in classes.items() if any(_ABSENCE.fullmatch(name_key(w)) for w in (name, *words[:1]))
    ]
    return found[0] if len(found) == 1 else None
