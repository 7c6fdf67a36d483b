"""What the words of a record with no known code suggest. Words never supply a result."""

from typing import NamedTuple


class Naming(NamedTuple):
    """With no field set, the words were not recognised, and the record stays in doubt."""

    is_irrelevant: bool = False
    """The whole name is of a thing that bears on no model, such as chloride or eczema."""
    resembles: tuple[str, ...] = ()
    """The concepts that the record may be of."""
    material: str | None = None
    """What a test was made on, by its name: `urine`, `csf`, `blood` or `other`."""
