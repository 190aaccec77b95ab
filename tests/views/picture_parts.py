"""Find a picture's panels, and do to it what the widget does."""

import json

import numpy as np

from workbench.views.model import Button, Grid
from workbench.views.scene import compose


def panels(picture):
    return [panel for row in [picture.side, *picture.rows] for panel in row]


def grid(picture, start):
    return next(panel for panel in panels(picture) if isinstance(panel, Grid) and panel.title.startswith(start))


def change(picture, **values):
    """What the widget does on a click."""
    return picture.rebuild(**json.loads(json.dumps(compose(picture).values | values)))


def click(picture, start, cell):
    panel = grid(picture, start)
    return change(picture, **{panel.click: [panel.title, cell]})


def lit(picture, name):
    panel = grid(picture, name)
    return list(range(panel.size)) if panel.lit is None else np.flatnonzero(panel.lit).tolist()


def press(picture, *labels):
    for label in labels:
        (button,) = (each for each in picture.controls if isinstance(each, Button) and each.label == label)
        picture = change(picture, **button.sets)
    return picture
