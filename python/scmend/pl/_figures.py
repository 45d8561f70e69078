"""Colors, input and output that the plotting functions share."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

type PlotResult = Figure | list[Axes] | None

COUNTS_COLOR = "#8a8f98"
IMPUTED_COLOR = "#1f6fb2"
_FILE_SUFFIXES = (".png", ".pdf", ".svg")


def escape_mathtext(name: object) -> str:
    """Escape dollar signs, so that matplotlib does not parse ``name`` as a formula."""
    return str(name).replace("$", r"\$")


def render_figure(
    draw: Callable[[Figure], None],
    name: str,
    *,
    show: bool | None,
    save: bool | str | None,
    return_fig: bool,
) -> PlotResult:
    """Call ``draw`` on a new figure, then save, show or return the figure as scanpy does."""
    if return_fig and not show and not save:
        # A figure that pyplot does not manage needs no backend and need not be closed.
        figure = Figure(layout="constrained")
        draw(figure)
        return figure
    import matplotlib.pyplot as plt
    from scanpy import settings

    figure = plt.figure(layout="constrained")
    draw(figure)
    if save:
        path = Path(settings.figdir, name + (save if isinstance(save, str) else ""))
        if path.suffix not in _FILE_SUFFIXES:
            path = path.with_name(f"{path.name}.{settings.file_format_figs}")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
    if show is None:
        show = settings.autoshow and not return_fig
    if show:
        plt.show()
    if return_fig:
        return figure
    return None if show else figure.axes
