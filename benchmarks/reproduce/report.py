"""The table of paper against measured, and the folder of figures."""

from pathlib import Path

from matplotlib import pyplot as plt
from matplotlib.figure import Figure

_HEADER = ("Quantity", "Paper", "Measured", "Verdict")
_VERDICTS = {True: "agrees", False: "**disagrees**", None: ""}
_REDUCED = (
    ".. warning::\n\n"
    "   This run used only part of the data, so it cannot be compared with the paper.\n\n"
)


class Report:
    """Prints each finding as it comes, and keeps it for the table."""

    def __init__(self, folder: Path, *, full_size: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.full_size = folder, full_size
        self.sections: dict[str, list[tuple[str, ...]]] = {}

    def begin(self, title: str) -> None:
        """Start a section of the table."""
        print(f"\n{title}", flush=True)
        self.rows = self.sections[title] = []

    def add(self, quantity: str, paper: str, measured: str, agrees: bool | None = None) -> None:
        """Record a finding. One that tests no claim, or a reduced run, gets no verdict."""
        verdict = _VERDICTS[agrees if self.full_size else None]
        self.rows.append((quantity, paper, measured, verdict))
        aside = f" (paper: {paper})" if paper else ""
        print(f"  {quantity}: {measured}{aside} {verdict}", flush=True)

    def save(self, figure: Figure, name: str, title: str) -> None:
        """Write a figure as a PNG file."""
        figure.suptitle(title)
        figure.savefig(self.folder / f"{name.lower()}.png", dpi=150, bbox_inches="tight")
        plt.close(figure)

    def table(self) -> str:
        """Give all findings as reStructuredText."""
        text = ".. Written by python -m benchmarks.reproduce.\n\n"
        text += "" if self.full_size else _REDUCED
        for title, rows in self.sections.items():
            text += f".. list-table:: {title}\n   :header-rows: 1\n   :widths: 36 22 28 14\n\n"
            for row in [_HEADER, *rows]:
                for bullet, cell in zip("*   ", row, strict=True):
                    text += f"   {bullet} - {cell}".rstrip() + "\n"
            text += "\n"
        return text.rstrip() + "\n"
