"""Markdown tables."""


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in header, ["---"] + ["--:"] * (len(header) - 1), *rows:
        print("|", " | ".join(cells), "|")
