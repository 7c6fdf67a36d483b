"""Says where a model is off, silent or live."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from febris.shared.clinical.places import Place

SWITCHED_OFF = "This model is switched off."
OFF_HERE = "This model is switched off where this patient was seen."
SILENT_HERE = "This model is silent where this patient was seen, so its verdict is not shown."


class Mode(StrEnum):
    """A Mode says how far a model is in use. They are listed from the least use to the most."""

    OFF = "off"  # not scored
    SILENT = "silent"  # scored, stored and monitored, but never sent or shown to clinicians
    LIVE = "live"


class UnitMode(Struct, frozen=True):
    """A UnitMode is the mode of one Location, and of all that is part of it. It is part of the stored format."""

    mode: Mode
    name: str
    """The Location had this name when its mode was set."""


class Modes(Struct, frozen=True, omit_defaults=True):
    """Modes holds one model's mode and the units' exceptions to it. It is part of the stored format.

    `live` only allows a live version to reach clinicians. It makes no version live.
    """

    default: Mode = Mode.LIVE
    """This holds wherever no unit's mode does, and where the place is not known."""
    units: dict[str, UnitMode] = {}
    """This goes by each Location's key."""

    def switched(self, mode: Mode, locations: Mapping[str, str]) -> "Modes":
        """Return the modes with these Locations set, each given with its name. With none, all are set."""
        if not locations:
            return Modes(mode)
        return Modes(self.default, self.units | {key: UnitMode(mode, name) for key, name in locations.items()})

    def without_live(self) -> "Modes":
        """Return what these modes come to for a model that has no live version."""

        def capped(mode: Mode) -> Mode:
            return Mode.SILENT if mode is Mode.LIVE else mode

        units = {key: UnitMode(capped(unit.mode), unit.name) for key, unit in self.units.items()}
        return Modes(capped(self.default), units)

    @property
    def in_use(self) -> set[Mode]:
        """Return each mode that holds somewhere."""
        return {self.default, *(unit.mode for unit in self.units.values())}

    def at(self, spots: Iterable[Iterable[Place]]) -> Mode:
        """Return the mode of an episode that has taken place at these spots, each given as the places that name it.

        The mode of most use wins. So a child who leaves a pilot's unit goes on having the assessment corrected, and
        one who comes to a live unit from one that is off is assessed.
        """
        return self._of_most_use(map(self._at_one_spot, spots))

    def _at_one_spot(self, places: Iterable[Place]) -> Mode:
        """Go by the nearest setting above each place. The default holds only if none of them has one."""
        nearest = (next((key for key in place.locations if key in self.units), None) for place in places)
        return self._of_most_use(self.units[key].mode for key in nearest if key)

    def _of_most_use(self, modes: Iterable[Mode]) -> Mode:
        return max(modes, key=list(Mode).index, default=self.default)

    def in_words(self, *, with_keys: bool = True) -> str:
        """Describe the modes, as in `live at Emergency (Location/ed); silent everywhere else`."""
        named = {
            key: f"{unit.name} ({key})" if with_keys and unit.name != key else unit.name
            for key, unit in sorted(self.units.items())
        }
        parts = [
            f"{mode} at {', '.join(names)}"
            for mode in reversed(Mode)
            if (names := [name for key, name in named.items() if self.units[key].mode is mode])
        ]
        return "; ".join([*parts, f"{self.default} everywhere{' else' if parts else ''}"])
