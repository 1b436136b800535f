"""Tables for the generated pages."""


def table(head: str, rows: list[list[str]]) -> str:
    lines = [head.split(", "), ["---"] * len(head.split(", ")), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
