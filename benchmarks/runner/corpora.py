"""The data of the embedding benchmarks: two of Debian's packages as plain text, and a click log."""

import gzip
import math
import random
import re
from pathlib import Path

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
FORTUNES = Path("/usr/share/games/fortunes")


def words_of(text: str) -> str:
    """Both sides get the same words, since each would split a text in its own way."""
    return " ".join(re.findall("[a-z]+", text.lower()))


def dictionary_lines() -> list[str]:
    """A line for each paragraph of the GNU Collaborative International Dictionary of English."""
    text = gzip.decompress(GCIDE.read_bytes()).decode("latin-1")
    text = re.sub(
        r"\\[^\\\n]*\\|\[(1913 Webster|WordNet[^]]*|PJC)[^]]*\]", " ", text
    )  # pronunciations and sources
    return [line for paragraph in text.split("\n\n") if (line := words_of(paragraph))]


def fortune_lines(classes: int | None) -> list[str]:
    """In fastText's form, labelled by their files, of which the largest `classes` count. The order is random."""
    by_file = {}
    for path in sorted(FORTUNES.glob("*.dat")):
        fortunes = path.with_suffix("").read_text("utf-8", "replace").split("\n%\n")
        by_file[path.stem] = [words for fortune in fortunes if (words := words_of(fortune))]

    largest = sorted(by_file, key=lambda name: -len(by_file[name]))[:classes]
    lines = [f"__label__{name} {words}" for name in largest for words in by_file[name]]
    random.Random(0).shuffle(lines)
    return lines


def write_split(lines: list[str], path: Path) -> tuple[Path, Path]:
    """Writes all lines, and beside them those that shared_embedding trains on, and holds out."""
    training, held_out = path.with_suffix(".training"), path.with_suffix(".held-out")

    path.write_text("".join(f"{line}\n" for line in lines))
    training.write_text("".join(f"{line}\n" for i, line in enumerate(lines) if i % 10 != 9))
    held_out.write_text("".join(f"{line}\n" for line in lines[9::10]))
    return training, held_out


def write_click_log(path: Path, rows: int) -> None:
    """In Criteo's layout, with skewed categories and gaps. Three categories and a count tell of a click."""
    draw = random.Random(0)
    effects = [[draw.gauss(0, 0.8) for _ in range(1000)] for _ in range(3)]

    def cell(text: str) -> str:
        return "" if draw.random() < 0.1 else text

    with path.open("w") as log:
        for _ in range(rows):
            counts = [int(draw.lognormvariate(0, 1.5)) for _ in range(13)]
            values = [int(10 ** (draw.random() * (1 + column % 6))) - 1 for column in range(26)]

            logit = sum(effects[column][values[column]] for column in range(3)) + math.log1p(counts[0]) - 2
            click = draw.random() < 1 / (1 + math.exp(-logit))

            codes = [f"{(value * 2654435761 + 12345) % 2**32:08x}" for value in values]
            print(int(click), *map(cell, map(str, counts)), *map(cell, codes), sep="\t", file=log)
