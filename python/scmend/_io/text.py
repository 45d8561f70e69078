"""Open text files, and escape the text that a spreadsheet would evaluate."""

import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scmend._io.limits import NOT_TEXT_MESSAGE, is_gzipped, open_limited
from scmend._utils.atomic import write_atomically
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.validation import format_names

#: The start of a formula, unless the text is a number or a genotype such as +/-.
_FORMULA_PATTERN = re.compile(r"(?![-+]?[\d.]*$|[-+/]+$)[-+=@\t\r]")


@contextmanager
def open_text_input(path: Path) -> Iterator[io.TextIOWrapper[io.BufferedReader]]:
    """Open a UTF-8 file, which may be gzipped, within the limits of :func:`open_limited`."""
    with io.TextIOWrapper(open_limited(path), "utf-8-sig") as file:
        try:
            yield file
        except UnicodeDecodeError as error:
            raise ValueError(NOT_TEXT_MESSAGE) from error


@contextmanager
def open_text_output(path: Path) -> Iterator[io.TextIOWrapper]:
    """Open a UTF-8 file for an atomic write, with gzip compression if ``path`` ends in .gz."""
    with (
        write_atomically(path) as temporary_path,
        gzip.open(temporary_path, "wb", compresslevel=1)
        if is_gzipped(path)
        else temporary_path.open("wb") as stream,
        io.TextIOWrapper(stream, "utf-8", newline="") as file,
    ):
        yield file


def get_output_delimiter(path: Path) -> str:
    """Return a comma for a .csv file, and otherwise a tab."""
    return "," if path.name.lower().removesuffix(".gz").endswith(".csv") else "\t"


def escape_formulas(values: Iterable[object]) -> list[str]:
    """Return ``values`` as text, with an apostrophe before each that looks like a formula."""
    texts = list(map(str, values))
    if formulas := [text for text in texts if _FORMULA_PATTERN.match(text)]:
        names = format_names(dict.fromkeys(formulas))
        logger.warning(Message(t"entries that look like formulas get an apostrophe: {names}."))
    return ["'" + text if _FORMULA_PATTERN.match(text) else text for text in texts]
