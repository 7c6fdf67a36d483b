"""This module restates an ORC with its OBR or pharmacy segments: what was ordered, dispensed and given.

An order has a placer's number, a filler's number or both, and each message may give either. Its records bear the
numbers that they came with, and `shared.chart.orders` puts them together.
"""

from febris.services.ingest.hl7.diagnoses import described
from febris.services.ingest.hl7.medicines import (
    category_of,
    duration_of,
    has_schedule,
    instruction_of,
    is_stat,
    medicine_of,
    product_of,
    routes_of,
)
from febris.services.ingest.hl7.message import ABSENT, Segment, find
from febris.services.ingest.hl7.notes import Commented, restate_loose_words, said_in, with_comments
from febris.services.ingest.hl7.restating import Json, Restatement, coded, identity_of, is_empty, reference
from febris.services.ingest.hl7.times import time_in_key
from febris.shared.chart.facts import FILLER_NUMBER, Rank, Step, name_for

_CANCELLED, _STOPPED = frozenset({"CA", "CR", "OC"}), frozenset({"DC", "DR", "OD", "RP", "RU", "RQ"})
_HELD, _RELEASED = frozenset({"HD", "HR", "OH"}), frozenset({"RL", "OR", "OE"})
_UNDER_WAY = frozenset({"IP", "SC", "A"})
_NOT_GIVEN = frozenset({"RE", "NA"})
_OWN_RESOURCE = frozenset({"OBR", "RXA", "RXD"})
_RESTATED_ELSEWHERE = frozenset({"OBX", "IAM"})


def order_key(out: Restatement, number: str, test: str) -> str:
    """Return the key of the ServiceRequest for one test under an order number of the current patient."""
    return out.key("ServiceRequest", out.patient, number, test)


def _state(orc: Segment) -> str:
    """Return `cancelled`, `stopped`, `completed` or `active`, by the order control (ORC-1) and status (ORC-5)."""
    said = {orc[1].upper(), orc[5].upper()}
    if said & _CANCELLED:
        return "cancelled"
    if said & _STOPPED:
        return "stopped"
    return "completed" if "CM" in said else "active"


def _hold_or_release(orc: Segment) -> Step | None:
    """Return whether an ORC puts its order on hold or says that it is not. The order control outweighs the status."""
    control, status = orc[1].upper(), orc[5].upper()
    if control in _HELD or (status in _HELD and control not in _RELEASED):
        return Step.HOLD
    return Step.RELEASE if control in _RELEASED or status in _UNDER_WAY else None


def _dose_status(rxa: Segment) -> str:
    if rxa[21].upper() == "D":
        return "entered-in-error"
    has_reason_for_refusal = bool(rxa.first(18).free_text)
    return "not-done" if rxa[20].upper() in _NOT_GIVEN or has_reason_for_refusal else "completed"


class _Order:
    """An _Order restates one ORC and the segments that follow it."""

    def __init__(
        self, segments: list[Segment], diagnoses: list[Segment], out: Restatement, *, has_orders_after: bool = False
    ) -> None:
        self.segments, self.out, self.has_orders_after = segments, out, has_orders_after
        self.orc, obr = find(segments, "ORC"), find(segments, "OBR")
        self.state = _state(self.orc)
        self.hold = _hold_or_release(self.orc) if self.state == "active" else None
        placer, filler = self.orc[2] or obr[2], self.orc[3] or obr[3]
        self.number = placer or filler
        self.identifiers = [out.order_number(placer)] if placer else []
        if filler:
            self.identifiers.append(out.order_number(filler, system=FILLER_NUMBER))
        tq1, rxe = find(segments, "TQ1"), find(segments, "RXE")
        self.start = tq1[7] or rxe.first(1)[4] or self.orc.first(7)[4]
        self.end = tq1[8] or rxe.first(1)[5] or self.orc.first(7)[5]
        self.changed = self.orc[15] or self.orc[9] or out.header[7]
        self.reasons = [described(dg1) for dg1 in (*diagnoses, *self._all("DG1"))]
        self.parts = [part for part in with_comments(segments) if part.segment.name not in _RESTATED_ELSEWHERE]
        # The words of a PV1 or a PV2 are on the visit, but a comment that follows one is not.
        self.shared = [
            Commented(ABSENT, part.comments) if part.segment.name in ("PV1", "PV2") else part
            for part in self.parts
            if part.segment.name not in _OWN_RESOURCE
        ]
        """These have the words on the order as a whole, until one of its resources has taken them."""

    def restate(self) -> None:
        tests, doses, dispenses = self._all("OBR"), self._all("RXA"), self._all("RXD")
        prescribed = self._prescribed()
        is_a_prescription = prescribed is not ABSENT and not doses and not dispenses
        for test in self._parts("OBR"):
            self._restate_test(test, [] if is_a_prescription else self._take_shared())
        for dispense in self._parts("RXD"):
            self._restate_dispense(dispense)
        for dose in self._parts("RXA"):
            self._restate_dose(dose)
        # A dose or a dispense may repeat its order as it once was, which must not undo a stop.
        if not doses and not dispenses:
            if prescribed is not ABSENT:
                self._restate_prescription(prescribed)
            elif self.number and not any(obr.first(4).free_text for obr in tests):
                self._restate_bare_order()
        if len(self.identifiers) == 2:
            self._restate_link()
        if self.state != "cancelled":
            has_taken_diagnoses = tests or is_a_prescription or self.has_orders_after
            restate_loose_words(said_in(self.shared, [] if has_taken_diagnoses else self.reasons), self.out)

    def _parts(self, name: str) -> list[Commented]:
        return [part for part in self.parts if part.segment.name == name]

    def _take_shared(self) -> list[Commented]:
        """Hand the words on the order as a whole to one resource. A copy on each could make a message huge."""
        shared, self.shared = self.shared, []
        return shared

    def _all(self, name: str) -> list[Segment]:
        return [segment for segment in self.segments if segment.name == name]

    def _names(self, resource_type: str) -> tuple[str, ...]:
        """Return the conditional references that find this order by each of its numbers."""
        return tuple(name_for(resource_type, each["system"], each["value"]) for each in self.identifiers)

    def _prescribed(self) -> Segment:
        """Return the segment that says what was ordered. The pharmacy's word comes before the prescriber's."""
        stated = [segment for name in ("RXE", "RXG", "RXO") for segment in self._all(name)]
        naming = [segment for segment in stated if not is_empty(product_of(segment))]
        if naming:
            return naming[0]
        return stated[0] if stated and self._all("RXC") else ABSENT

    def _medicine(self, segment: Segment) -> Json:
        """Return the medicine of a dose or a dispense. One that names none is of what the message says was ordered."""
        if is_empty(product_of(segment)) and (prescribed := self._prescribed()) is not ABSENT:
            return medicine_of(prescribed, self.segments)
        return medicine_of(segment, self.segments)

    def _prescription_key(self) -> str:
        """Return the MedicationRequest's key, by the order's number or else by its medicine and its start."""
        if self.number:
            return self.out.key("MedicationRequest", self.out.patient, self.number)
        rxe, rxo, rxg = (find(self.segments, name) for name in ("RXE", "RXO", "RXG"))
        from_pharmacy, from_prescriber = rxe.raw(2) or rxg.raw(4), rxo.raw(1)
        if not from_prescriber and not rxe.raw(2):
            from_prescriber = rxo.raw(6)  # an order in free text
        identity = f"{from_pharmacy} {from_prescriber} {time_in_key(self.start)}"
        return self.out.key("MedicationRequest", self.out.patient, identity)

    def _prescription_reference(self) -> Json | None:
        return reference(self._names("MedicationRequest")[0]) if self.number else None

    def _restate_test(self, part: Commented, shared: list[Commented]) -> None:
        out, obr = self.out, part.segment
        test = identity_of(obr.first(4))
        placed = obr[6] or self.start or obr[7] or self.changed
        request = {
            "identifier": self.identifiers,
            "intent": "order",
            "status": "revoked" if self.state in ("cancelled", "stopped") else self.state,
            "code": coded(obr.first(4)),
            "authoredOn": out.time(placed),
            **said_in([part, *shared], self.reasons),
        }
        out.add_clinical(order_key(out, self.number or time_in_key(placed), test), request, out.sent, code=test)

    def _restate_prescription(self, prescribed: Segment) -> None:
        out, rxg = self.out, find(self.segments, "RXG")
        start, end, duration = self.start or rxg.first(3)[4], self.end, duration_of(self.segments)
        if prescribed is rxg:  # its timing is that of one scheduled dose, and does not end the order
            end, duration = "", {}
        if self.state == "active":
            start = start or self.changed
        elif self.state != "cancelled":
            end = end or self.changed
        instruction: Json = {"timing": {"repeat": {}}} if prescribed is rxg else instruction_of(self.segments)
        bounds = {"boundsPeriod": {"start": out.time(start), "end": out.time(end)}, "boundsDuration": duration}
        instruction["timing"]["repeat"] |= bounds
        already_said = f"{product_of(prescribed)['text']}\n{instruction.get('text', '')}"
        request = medicine_of(prescribed, self.segments) | {
            "identifier": self.identifiers,
            "intent": "order",
            "status": "on-hold" if self.hold is Step.HOLD else self.state,
            "category": category_of(self.orc),
            "priority": "stat" if is_stat(self.segments) else "",
            "authoredOn": out.time(start),
            **said_in(self._take_shared(), self.reasons, besides=already_said),
            "dosageInstruction": [instruction | {"route": route} for route in routes_of(prescribed, self.segments)],
        }
        key = self._prescription_key()
        # Like an ORC alone, a message with no timing reports an event. It leaves the order's timing as it was.
        is_untimed = prescribed is rxg or not (self.start or end or duration or has_schedule(self.segments))
        event = {"occurred": out.time(self.changed)} if is_untimed and self.state == "active" else {}
        # Its key is its code too, so that it never passes for a version of another order with the same filler's number.
        out.add_clinical(key, request, out.sent, step=self.hold or Step.UPDATE, code=key, **event)

    def _restate_dose(self, part: Commented) -> None:
        out, rxa = self.out, part.segment
        routes, status = routes_of(rxa, self.segments), _dose_status(rxa)
        dose = self._medicine(rxa) | {
            "status": status,
            "effectivePeriod": {"start": out.time(rxa[3]), "end": out.time(rxa[4])},
            "request": self._prescription_reference(),
            "dosage": {"route": routes[0]} if len(routes) == 1 else None,
        }
        if status == "not-done":  # The dose does not count, but why it was not given may.
            restate_loose_words(said_in([part]), out, rxa[3])
        else:
            dose |= said_in([part, *self._take_shared()])
        identity = self.number, identity_of(rxa.first(5)), time_in_key(rxa[3])
        out.add_clinical(out.key("MedicationAdministration", out.patient, *identity), dose, out.sent)

    def _restate_dispense(self, part: Commented) -> None:
        out, rxd, prescription = self.out, part.segment, self._prescription_reference()
        dispense = self._medicine(rxd) | {
            "status": "cancelled" if self.state == "cancelled" else "completed",
            "whenHandedOver": out.time(rxd[3], self.changed),
            "daysSupply": duration_of(self.segments),
            "authorizingPrescription": [prescription] if prescription else None,
            "dosageInstruction": [{"route": route} for route in routes_of(rxd, self.segments)],
            **said_in([part, *self._take_shared()]),
        }
        identity = self.number, rxd[1], identity_of(rxd.first(2)), time_in_key(rxd[3])
        out.add_clinical(out.key("MedicationDispense", out.patient, *identity), dispense, out.sent)

    def _restate_bare_order(self) -> None:
        """Restate an ORC that names no test and no medicine. It ends, holds or releases an order of another message."""
        if self.state in ("cancelled", "stopped"):
            self.out.delete("ServiceRequest", self.identifiers[0])
        step = {"active": self.hold, "completed": Step.COMPLETE}.get(self.state, Step.STOP)
        if step is None:
            return
        self.out.add_bare(
            self._prescription_key(),
            identifiers=self._names("MedicationRequest"),
            rank=Rank.RETRACTED if self.state == "cancelled" else Rank.FINAL,
            step=step,
            updated=self.out.sent,
            occurred=self.out.time(self.changed),
        )

    def _restate_link(self) -> None:
        """Record that the two numbers are of one order. Every message with both gives this very same record."""
        names = self._names("ServiceRequest")
        self.out.add_bare(
            self.out.key("ServiceRequest", *names), identifiers=names, step=Step.LINK, rank=Rank.REGISTERED
        )


def restate_orders(segments: list[Segment], out: Restatement) -> None:
    """Add the resources of each order. Diagnoses that come before the first ORC are reasons for every order."""
    orders: list[list[Segment]] = [[]]
    for segment in segments:
        if segment.name == "ORC":
            orders.append([])
        orders[-1].append(segment)
    before_any_orc, *rest = orders
    _Order(before_any_orc, [], out, has_orders_after=bool(rest)).restate()
    diagnoses = [segment for segment in before_any_orc if segment.name == "DG1"]
    for order in rest:
        _Order(order, diagnoses, out).restate()
