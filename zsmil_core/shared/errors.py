"""Every message names the input, the fault and the way out."""


class ZsmilError(Exception):
    """The base of all errors that zsmil raises on purpose."""


class RefusedError(ZsmilError):
    """The job cannot be done as asked, and no result was changed."""


class SlideError(ZsmilError):
    """One slide cannot be used. The others go on."""


def cause_of(error: BaseException) -> str:
    """Return a library's error as one line, fit to quote in a message."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 400 else text[:400] + "..."
