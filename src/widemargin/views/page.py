"""One HTML file that needs nothing else: no script, no network, and its pictures inside it."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from widemargin.views.document import Block

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; line-height: 1.25 }
h2 { font-size: 1.25rem; margin-top: 2.5rem; border-bottom: 1px solid #ccc }
table { border-collapse: collapse; margin: 0.6rem 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #e4e4e4 }
th { font-weight: 600; border-color: #999 }
pre { background: #f5f5f5; padding: 0.7rem 1rem; font-size: 0.875rem }
figure { margin: 1.5rem 0; break-inside: avoid }
img { max-width: 100%; height: auto }
figcaption { color: #555; font-size: 0.9rem }
"""
# The browser sets the type, so that it can find letters that Matplotlib's font lacks.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "widemargin", "font.family": ["sans-serif"]}


@dataclass
class Picture:
    caption: str
    draw: Callable[[Any], object]  # takes the axes
    size: tuple[float, float] = (7.0, 5.4)

    def text(self) -> str:
        return f"[{self.caption}]"

    def html(self) -> str:
        svg = io.BytesIO()
        with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure(self.size, layout="constrained")
            self.draw(figure.add_subplot())
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        caption = escape(self.caption)
        image = f'<img src="{source}" alt="{caption}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def page(title: str, blocks: Iterable[Block]) -> str:
    body = "\n".join(block.html() for block in blocks)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{body}
</body>
</html>
"""
