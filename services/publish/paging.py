"""Numbers the pages of a long list, and refuses a number that the list does not have."""

from math import ceil
from typing import NamedTuple

from fastapi import HTTPException

ROWS_PER_PAGE = 100
_NEIGHBOURS = 2
_MOST_DIGITS = 12


def page_number(text: str) -> int:
    """Return the number in a request's `page` parameter."""
    if not (text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS and int(text) > 0):
        raise HTTPException(400, "The page number in the address is not valid. Pages are numbered 1, 2, 3 and so on.")
    return int(text)


class Paging(NamedTuple):
    """A Paging is one page's place in a list. Pages are numbered from 1."""

    number: int
    total: int
    """This counts the rows of all the pages."""

    @property
    def last(self) -> int:
        """Return the number of the last page. An empty list has one page."""
        return max(1, ceil(self.total / ROWS_PER_PAGE))

    @property
    def rows(self) -> slice:
        """Return the page's part of the list."""
        return slice((self.number - 1) * ROWS_PER_PAGE, self.number * ROWS_PER_PAGE)

    @property
    def linked(self) -> list[int]:
        """Return the numbers of the pages to link to: the first, the last, and those near this one."""
        near = range(max(1, self.number - _NEIGHBOURS), min(self.last, self.number + _NEIGHBOURS) + 1)
        return sorted({1, *near, self.last})

    def require_in_range(self) -> None:
        """Refuse a page beyond the last, which would otherwise look like an empty list."""
        if self.number > self.last:
            pages = "only 1 page" if self.last == 1 else f"{self.last:,} pages"
            raise HTTPException(404, f"There is no page {self.number:,}. This list has {pages}.")
