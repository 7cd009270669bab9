"""Progress bars for a terminal or a notebook."""

import sys
import warnings
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, show: bool | None) -> "tqdm[NoReturn]":
    """Returns a bar. If `show` is None, it is drawn only in a terminal or a notebook."""
    # In a notebook without ipywidgets, tqdm draws the bar as text, and warns about that.
    with warnings.catch_warnings(action="ignore"):
        from tqdm.auto import tqdm
    if show is None:
        show = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(desc=title, total=total, unit=unit, disable=not show)
