"""Progress bars that leave no text in a notebook, whose outputs must not depend on the speed of the machine."""

import warnings
from importlib import import_module
from typing import Any

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def progress_bar(iterable: Any = None, **options: Any) -> Any:
    """A tqdm bar that goes away when it is closed: a widget in a notebook, and text on stderr elsewhere."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tqdm complains of front ends without widgets, then falls back to text
        tqdm = import_module("tqdm.auto").tqdm
    if not any(kind.__module__ == "tqdm.notebook" for kind in tqdm.__mro__):
        return tqdm(iterable, leave=False, **options)
    bar = tqdm(iterable, leave=False, display=False, **options)
    view = {"version_major": 2, "version_minor": 0, "model_id": bar.container.model_id}
    import_module("IPython.display").display({_WIDGET_VIEW: view}, raw=True)
    return bar
