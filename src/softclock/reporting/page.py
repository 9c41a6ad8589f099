"""A self-contained HTML page, with its figures also as files. Every string that it is given stays text."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Literal

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from softclock import __version__
from softclock.formats.table import Row, format_cell, numeric_columns
from softclock.reporting.style import WIDTH, house_style
from softclock.runs.destination import Destination

_DPI = 300
_MOST_PIXELS = 16e6
_LONG_TABLE = 25  # rows; a longer one scrolls


class Page:
    """Add the parts in order, then `write`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.files: dict[str, bytes] = {}  # the figures, by their path in the folder
        self._parts: list[str] = []
        self._sections: list[str] = []

    def heading(self, text: str, level: int = 2) -> None:
        anchor = ""
        if level == 2:
            anchor = f' id="section{len(self._sections)}"'
            self._sections.append(text)
        self._parts.append(f"<h{level}{anchor}>{escape(text)}</h{level}>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def notice(self, text: str, kind: Literal["good", "note", "warning", "bad"] = "note") -> None:
        self._parts.append(f'<p class="notice {kind}">{escape(text)}</p>')

    def verdict(self, text: str, trusted: bool) -> None:
        for line in text.splitlines():
            self.notice(line, "good" if trusted else "bad")

    def warnings(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.notice(text, "warning")

    def bullets(self, items: Iterable[str]) -> None:
        self._parts.append(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")

    def preformatted(self, text: str) -> None:
        self._parts.append(f"<pre>{escape(text)}</pre>")

    def table(self, header: Row, rows: Iterable[Row], digits: int = 4) -> None:
        rows = list(rows)
        classes = [' class="number"' if numeric else "" for numeric in numeric_columns(header, rows)]

        def line(tag: str, row: Row) -> str:
            cells = zip(classes, row, strict=True)
            inner = "".join(f"<{tag}{kind}>{escape(format_cell(value, digits))}</{tag}>" for kind, value in cells)
            return f"<tr>{inner}</tr>"

        body = "\n".join(line("td", row) for row in rows)
        frame = "table long" if len(rows) > _LONG_TABLE else "table"
        self._parts.append(
            f'<div class="{frame}"><table><thead>{line("th", header)}</thead><tbody>\n{body}</tbody></table></div>'
        )

    @contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """What is added inside shows on a click."""
        self._parts.append(f"<details><summary>{escape(summary)}</summary>")
        yield
        self._parts.append("</details>")

    @contextmanager
    def figure(self, name: str, caption: str, size: tuple[float, float] = (WIDTH, 3.2)) -> Iterator[Figure]:
        """Draw on the figure inside the block. It is shown here, and saved as figures/NAME.svg and .png."""
        with house_style():
            figure = Figure(figsize=size, layout="constrained")
            FigureCanvasAgg(figure)
            yield figure
            if engine := figure.get_layout_engine():  # once, not for each format
                engine.execute(figure)
            figure.set_layout_engine(None)
            width, height = figure.get_size_inches()
            dpi = min(_DPI, int((_MOST_PIXELS / (width * height)) ** 0.5), int(30000 / max(width, height)))
            svg, png = io.BytesIO(), io.BytesIO()
            figure.savefig(svg, format="svg", dpi=dpi, metadata={"Date": None})
            figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 2})
        self.files |= {f"figures/{name}.svg": svg.getvalue(), f"figures/{name}.png": png.getvalue()}
        drawing = svg.getvalue().decode()
        self._parts.append(
            f'<figure><div style="max-width:{width / WIDTH:.0%}">{drawing[drawing.index("<svg") :]}</div>'
            f'<figcaption>{escape(caption)} <span class="file">figures/{escape(name)}.svg, .png</span></figcaption>'
            "</figure>"
        )

    def html(self) -> str:
        style = files("softclock.reporting").joinpath("page.css").read_text(encoding="utf-8")
        links = "".join(f'<a href="#section{index}">{escape(text)}</a>' for index, text in enumerate(self._sections))
        head = [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<meta http-equiv="Content-Security-Policy"'
            " content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">",
            f"<title>{escape(self.title)}</title><style>{style}</style></head><body>",
            f"<h1>{escape(self.title)}</h1><nav>{links}</nav>",
        ]
        return "\n".join([*head, *self._parts, f"<footer>softclock {__version__}</footer></body></html>\n"])

    def write(self, destination: Destination, name: str = "report.html") -> Path:
        for file, content in self.files.items():
            destination.write(file, content)
        return destination.write(name, self.html())
