"""When two spellings name one period, or one party. Stored ledgers depend on these functions, so they cannot change."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
_YEAR = re.compile("(19|20)[0-9]{2}")
_PACKED_DATE = re.compile("((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])?")


def period_key(period: str) -> str:
    """A period's name without letter case and extra spaces. Sites' logs and entries up to version 2 go by it."""
    return " ".join(period.casefold().split())


def plain_name(name: str) -> str:
    """A name without letter case, accents, Unicode form, spaces and punctuation."""
    return " ".join(_pieces(name)) or name


def plain_period(period: str) -> str:
    """As `plain_name`, and without leading zeros or a difference in where the year stands.

    So "Q1 2029", "2029q1" and "2029-Q01" are one period, and so are "03/2029" and "202903".
    """
    pieces: list[str] = []
    for piece in _pieces(period):
        date = _PACKED_DATE.fullmatch(piece)
        pieces += filter(None, date.groups()) if date else [piece]
    pieces = [str(int(piece)) if piece.isdecimal() else piece for piece in pieces]
    years = [piece for piece in pieces if _YEAR.fullmatch(piece)]
    # In a whole date or a span of years the order matters.
    if len(years) == 1 and sum(map(str.isdecimal, pieces)) <= 2:
        pieces.remove(years[0])
        pieces.insert(0, years[0])
    return " ".join(pieces) or period.strip()


def _pieces(text: str) -> list[str]:
    """The numbers in `text`, and the letters between them. "1-11" and "11-1" thus stay apart."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    pieces = []
    for piece in re.split(r"(\d+)", bare):
        # Letters, their marks and numbers. Many scripts write their vowels as marks.
        pieces.append("".join(char for char in piece if unicodedata.category(char)[0] in "LMN"))
    return [piece for piece in pieces if piece]
