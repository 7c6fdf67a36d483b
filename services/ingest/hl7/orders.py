"""ORC with OBR, RXO, RXE or RXA: what was ordered, and what was given."""

from services.ingest.hl7.message import Segment, find
from services.ingest.hl7.restating import Json, Restatement, coded, identity_of, key_for, reference, when
from shared.chart.facts import Step

_CANCELLED, _STOPPED = frozenset({"CA", "CR", "OC"}), frozenset({"DC", "DR", "OD", "RP", "RU", "RQ"})
_NOT_GIVEN = frozenset({"RE", "NA"})


def order_key(out: Restatement, number: str, test: str) -> str:
    return key_for("ServiceRequest", out.patient, number, test)


def _orders(segments: list[Segment]) -> list[list[Segment]]:
    orders: list[list[Segment]] = [[]]
    for segment in segments:
        if segment.name == "ORC":
            orders.append([])
        orders[-1].append(segment)
    return orders


def _state(orc: Segment) -> str:
    said = {orc[1].upper(), orc[5].upper()}
    if said & _CANCELLED:
        return "cancelled"
    return "stopped" if said & _STOPPED else "completed" if "CM" in said else "active"


def _medicine(order: list[Segment], product: Json) -> Json:
    """An infusion may name its drug only among its components."""
    parts = [product, *(coded(segment.first(2)) for segment in order if segment.name == "RXC")]
    text = " ; ".join(part["text"] for part in parts) if all(part["text"] for part in parts) else ""
    return {"coding": [coding for part in parts for coding in part["coding"]], "text": text}


def _restate_order(order: list[Segment], out: Restatement) -> None:
    orc, tq1, rxe, rxo = (find(order, name) for name in ("ORC", "TQ1", "RXE", "RXO"))
    tests, doses = ([segment for segment in order if segment.name == name] for name in ("OBR", "RXA"))
    number, state = orc[2] or find(tests, "OBR")[2] or orc[3] or find(tests, "OBR")[3], _state(orc)
    start, end = when(tq1[7], rxe.first(1)[4], orc.first(7)[4]), when(tq1[8], rxe.first(1)[5], orc.first(7)[5])
    route = coded(find(order, "RXR").first(1), "HL70162")
    reasons = [coded(segment.first(3), segment[2]) for segment in order if segment.name == "DG1"]
    common = {"identifier": [out.order_number(number)] if number else None, "intent": "order"}
    for obr in tests:
        placed = when(obr[6]) or start or when(obr[7], orc[15], orc[9]) or out.sent
        request = common | {
            "status": "revoked" if state in ("cancelled", "stopped") else state,
            "code": coded(obr.first(4)),
            "authoredOn": placed,
            "reasonCode": reasons + [coded(reason) for reason in obr.all(31)],
        }
        out.add_clinical(order_key(out, number or placed, identity_of(obr.first(4))), request, out.sent)
    prescription = key_for("MedicationRequest", out.patient, number or f"{rxe.raw(2)} {rxo.raw(1)} {start}")
    if not doses and (product := rxe.first(2) if rxe.first(2).whole else rxo.first(1)).whole:
        end = (end or when(orc[15], orc[9]) or out.sent) if state in ("stopped", "completed") else end
        start = start or (when(orc[15], orc[9]) or out.sent if state == "active" else "")
        dosage = {"route": route, "timing": {"repeat": {"boundsPeriod": {"start": start, "end": end}}}}
        ordered: Json = {"status": state, "medicationCodeableConcept": _medicine(order, coded(product))}
        ordered |= {"authoredOn": start, "reasonCode": reasons, "dosageInstruction": [dosage]}
        out.add_clinical(prescription, common | ordered, out.sent, step=Step.UPDATE)
    elif number and not doses and not tests and state != "active":
        _restate_bare(orc, number, state, prescription, out)
    for rxa in doses:
        withheld, deleted = rxa[20].upper() in _NOT_GIVEN or bool(rxa.first(18).whole), rxa[21].upper() == "D"
        dose = {
            "status": "entered-in-error" if deleted else "not-done" if withheld else "completed",
            "medicationCodeableConcept": _medicine(order, coded(rxa.first(5))),
            "effectivePeriod": {"start": when(rxa[3]), "end": when(rxa[4])},
            "request": reference(prescription) if number else None,
            "dosage": {"route": route},
        }
        key = key_for("MedicationAdministration", out.patient, number, identity_of(rxa.first(5)), when(rxa[3]))
        out.add_clinical(key, dose, out.sent)


def _restate_bare(orc: Segment, number: str, state: str, prescription: str, out: Restatement) -> None:
    """An ORC alone changes an order that was sent before, of whichever kind."""
    if state != "completed":
        out.delete("ServiceRequest", out.order_number(number))
    nameless = {"status": state, "medicationCodeableConcept": {"text": "as ordered"}}
    out.add_clinical(prescription, nameless, out.sent, step=Step.STOP, occurred=when(orc[15], orc[9]) or out.sent)


def restate_orders(segments: list[Segment], out: Restatement) -> None:
    for order in _orders(segments):
        _restate_order(order, out)
