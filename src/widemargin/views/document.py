"""A few kinds of block, each of which reads as plain text or as HTML. All their words are text."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Protocol


class Block(Protocol):
    def text(self) -> str: ...

    def html(self) -> str: ...


@dataclass
class Heading:
    words: str

    def text(self) -> str:
        return f"{self.words}\n{'-' * len(self.words)}"

    def html(self) -> str:
        return f"<h2>{escape(self.words)}</h2>"


@dataclass
class Paragraph:
    words: str

    def text(self) -> str:
        return textwrap.fill(self.words, 88, break_on_hyphens=False)

    def html(self) -> str:
        return f"<p>{escape(self.words)}</p>"


@dataclass
class Lines:
    """Formulas and the like, whose line breaks and spaces matter."""

    words: str

    def text(self) -> str:
        return textwrap.indent(self.words, "  ")

    def html(self) -> str:
        return f'<pre style="white-space:pre-wrap">{escape(self.words)}</pre>'


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = ()  # the columns of words; numbers go to the right

    def text(self) -> str:
        lines = [self.header, *self.rows] if self.header else self.rows
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "".join(
                "  " + (cell.ljust if place in self.left else cell.rjust)(widths[place])
                for place, cell in enumerate(line)
            ).rstrip()
            for line in lines
        )

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ("left" if place in self.left else "right" for place in range(len(cells)))
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                    for side, cell in zip(sides, cells, strict=True)
                )
            )

        head = f"<thead>{row(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(row(cells, "td") for cells in self.rows)
        return f'<div style="overflow-x:auto"><table>{head}<tbody>{body}</tbody></table></div>'


class Document:
    """Prints as text, and shows as HTML in a notebook."""

    def _blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(block.text() for block in self._blocks())

    def _repr_html_(self) -> str:
        # The classes stop a notebook from reading names with dollar signs as mathematics.
        body = "\n".join(block.html() for block in self._blocks())
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
