"""The app's own dark and light themes."""

from textual.theme import Theme


def _edges(edge: str, background: str) -> dict[str, str]:
    return {
        "border-blurred": edge,
        "scrollbar": edge,
        "scrollbar-background": background,
        "scrollbar-background-hover": background,
    }


DARK = Theme(
    "ctxvet-dark",
    primary="#7aa2f7",
    success="#8fd17a",
    warning="#f0c05a",
    error="#f7768e",
    foreground="#d5daea",
    background="#14161f",
    surface="#1e2230",
    panel="#1e2230",
    dark=True,
    variables=_edges("#363d52", "#14161f"),
)
LIGHT = Theme(
    "ctxvet-light",
    primary="#2a5bd7",
    success="#2c7a2c",
    warning="#9a6400",
    error="#c22a45",
    foreground="#232838",
    background="#fbfbfd",
    surface="#eceff6",
    panel="#eceff6",
    dark=False,
    variables=_edges("#c3c9d8", "#fbfbfd"),
)
