"""Says on which unit each patient of a list is, and filters a list by unit. No chart is read."""

from collections.abc import Collection, Iterable

from febris.services.publish.sources import Sources
from febris.shared.clinical.places import Place, Whereabouts
from febris.shared.modelling.assessment import Revision


def _is_called(place: Place, text: str) -> bool:
    """Tell whether a place is on the unit of this name, or within the Location of this key or id."""
    return text.casefold() == place.unit.casefold() or f"Location/{text.removeprefix('Location/')}" in place.locations


class UnitFilter:
    """A UnitFilter serves one page. It looks up patients' latest places, and keeps those who are on one unit."""

    def __init__(self, sources: Sources, unit: str = "") -> None:
        """Filter by `unit`, which is a unit's name or a Location's key or id. An empty text keeps everybody."""
        self.unit, self._lookup = " ".join(unit.split()), sources.lookup
        self.whereabouts: dict[str, Whereabouts] = {}
        self.unplaced: set[str] = set()
        """These patients were left out because their place is not known."""

    @property
    def units(self) -> list[str]:
        """Return the names of the units of all who have been looked up."""
        return sorted({each.place.unit for each in self.whereabouts.values()})

    def patients(self, patients: Collection[str]) -> list[str]:
        """Return those of these patients who are on the unit, or were on it last."""
        self.whereabouts |= self._lookup.whereabouts(set(patients).difference(self.whereabouts))
        if not self.unit:
            return list(patients)
        self.unplaced.update(each for each in patients if each not in self.whereabouts)
        placed = (each for each in patients if each in self.whereabouts)
        return [each for each in placed if _is_called(self.whereabouts[each].place, self.unit)]

    def revisions(self, revisions: Iterable[Revision]) -> list[Revision]:
        """Return the assessments of the patients on the unit, in the same order."""
        revisions = list(revisions)
        kept = set(self.patients({revision.patient for revision in revisions}))
        return [revision for revision in revisions if revision.patient in kept]
