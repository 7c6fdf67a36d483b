"""Serves CDS Hooks 2.0: discovery, the three hooks, and feedback."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from msgspec.structs import replace
from prometheus_client import Counter

from febris.services.publish import cards
from febris.services.publish.order_warnings import objections
from febris.services.publish.overrides import REASONS, Viewers
from febris.services.publish.sources import Sources
from febris.services.publish.versions import CardKind, Version
from febris.shared.modelling.assessment import Feedback, Mark, Revision
from febris.shared.runtime.lookup import Numbers
from febris.shared.runtime.messages import encode
from febris.shared.storage.ports import Message, Topic
from febris.shared.web.access import base_of, client_of
from febris.shared.web.appender import Appender
from febris.shared.web.bodies import body_within
from febris.shared.web.outcomes import Json

CARDS = Counter("febris_cards", "Cards that hooks have answered with", ["model", "hook"])
MAX_BYTES = 4 << 20

_ON_ORDER = (
    "Warns of a draft antibiotic that the patient's results speak against, as when a current isolate resists it, "
    "and says when one is ordered for a child whose assessment speaks against a bacterial infection"
)
_HOOKS = {
    "patient-view": "The infection risk assessments of the patient's current episode",
    "order-select": _ON_ORDER,
    "order-sign": _ON_ORDER,
}
_PREFETCH = {"patient": "Patient/{{context.patientId}}"}

T = TypeVar("T")


class _Entry(msgspec.Struct, rename="camel"):
    full_url: str | None = None
    resource: dict[str, Any] | None = None


class _Drafts(msgspec.Struct):
    entry: list[_Entry] | None = None


class _Context(msgspec.Struct, rename="camel"):
    patient_id: Annotated[str, msgspec.Meta(min_length=1, max_length=600)]
    user_id: str | None = None
    selections: list[str] | None = None
    draft_orders: _Drafts | None = None


class _Call(msgspec.Struct):
    hook: str
    context: _Context
    prefetch: dict[str, Any] | None = None


class _Coding(msgspec.Struct):
    code: str = ""
    display: str | None = None


class _Reason(msgspec.Struct, rename="camel"):
    reason: _Coding | None = None
    user_comment: str | None = None


class _CardFeedback(msgspec.Struct, rename="camel"):
    card: Annotated[str, msgspec.Meta(max_length=100)]
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Annotated[str, msgspec.Meta(max_length=100)] = ""
    override_reason: _Reason | None = None


class _Feedback(msgspec.Struct):
    feedback: Annotated[list[_CardFeedback], msgspec.Meta(max_length=100)]


def _json(content: Json) -> Response:
    return Response(msgspec.json.encode(content), headers={"Cache-Control": "no-store"}, media_type="application/json")


def _hook(service: str) -> str:
    if not service.startswith("febris-") or (hook := service.removeprefix("febris-")) not in _HOOKS:
        raise HTTPException(404, "There is no such CDS service. /cds-services lists them.")
    return hook


async def _body(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await body_within(request, MAX_BYTES), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, f"The body is not as CDS Hooks 2.0 words it: {error}.") from error


class Hooks:
    """Hooks answers an EHR's CDS Hooks calls with cards, and stores what clinicians did with them."""

    def __init__(
        self,
        sources: Sources,
        appender: Appender,
        viewers: Viewers,
        draft_antibiotics: Callable[[list[tuple[str, Json]], Collection[str]], list[str]],
        numbers_of: Callable[[object, str], Numbers | None],
    ) -> None:
        self._sources, self._appender, self._viewers = sources, appender, viewers
        self._draft_antibiotics, self._numbers_of = draft_antibiotics, numbers_of
        self._overridden: deque[str] = deque(maxlen=200)
        """These cards were overridden lately, and the ledger may not have read that yet."""

    def _assessments(self, key: str, prefetched: object) -> list[Version] | None:
        """Return a patient's assessments, or None if it cannot be told who is meant, as by a number from HL7 v2."""
        ledger, lookup = self._sources.ledger, self._sources.lookup
        found = ledger.of_subject(key)
        if any(not version.revision.withdrawn for version in found):
            return found
        if (survivor := lookup.survivor(key)) not in (None, key):
            return ledger.of_subject(survivor or key)
        if not ledger.knows_some_by_number():
            return found
        if (numbers := self._numbers_of(prefetched, key.removeprefix("Patient/"))) is None:
            return found if survivor else None
        if len(bearers := lookup.bearing(numbers.sure, numbers.birth) - {key}) == 1:
            return ledger.of_subject(bearers.pop())
        doubtful = lookup.bearing(numbers.sure) | lookup.bearing(numbers.possible, numbers.birth)
        return None if doubtful - {key} else found

    def _drugs_in(self, call: _Call) -> list[str]:
        """Return the names of the antibiotics that an order hook is about."""
        context = call.context
        if context.draft_orders is None:
            raise HTTPException(400, f"{call.hook} needs context.draftOrders.")
        drafts = [
            (entry.full_url or "", entry.resource) for entry in context.draft_orders.entry or () if entry.resource
        ]
        return self._draft_antibiotics(drafts, context.selections or ())

    def _cards(
        self, versions: Sequence[Version], drugs: Collection[str], link: Callable[[str], str], warning: str
    ) -> list[tuple[Revision, Json]]:
        """Return the cards for an order of these drugs or, with none, for a view. Each comes with its assessment."""
        sources = self._sources
        # An objection rests on something that grew. Even once it is overridden, no card may speak against bacteria.
        if drugs and (found := objections(sources, versions, drugs)):
            once = {each.card: each for each in found}.values()
            return [
                (each.revision, cards.objection_card(sources, each, link(each.revision.id), warning)) for each in once
            ]
        kind = CardKind.ORDER if drugs else CardKind.VIEW
        return [
            (version.revision, cards.card(sources, version, kind, link(version.revision.id), warning))
            for version in cards.shown(sources, versions, kind)
        ]

    def _answer(self, call: _Call, key: str, base: str, holder: str) -> tuple[list[Json], list[str]]:
        """Return the cards for a call, and the patients whom the answer discloses."""
        sources, is_view = self._sources, call.hook == "patient-view"
        drugs = [] if is_view else self._drugs_in(call)
        if not is_view and not drugs:
            return [], [key]
        warning = sources.freshness.warning()
        if (versions := self._assessments(key, (call.prefetch or {}).get("patient"))) is None:
            warning = "Febris cannot tell who this patient is."
        wanted = self._cards(versions or (), drugs, lambda about: base + sources.links.path(about, holder), warning)
        quiet = sources.ledger.overridden([card["uuid"] for _, card in wanted]).union(list(self._overridden))
        answer = []
        for revision, card in wanted:
            if card["uuid"] not in quiet:
                answer.append(card)
                self._viewers.note(card["uuid"], (call.context.user_id or "")[:200])
                CARDS.labels(revision.model, call.hook).inc()
        if warning and not answer and is_view:
            answer.append(cards.notice(warning))
        return answer, [key, *(version.revision.patient for version in versions or ())]

    def _feedback(self, said: list[_CardFeedback], client: str) -> list[Message]:
        messages = []
        for each in said:
            if (version := self._sources.ledger.of_card(card := each.card.lower())) is None:
                continue
            why = each.override_reason or _Reason()
            coded = why.reason or _Coding()
            feedback = Feedback(
                card,
                each.outcome,
                each.outcome_timestamp,
                reason=coded.code[:100],
                comment=(why.user_comment or "")[:2000],
                client=client,
                reason_display="" if coded.display == REASONS.get(coded.code) else (coded.display or "")[:200],
                shown_to=self._viewers.of(card),
                received=self._sources.clock(),
            )
            noted = replace(version.revision, mark=Mark.FEEDBACK, feedback=feedback)
            messages.append(Message(Topic.ASSESSMENTS, noted.patient, encode(noted)))
        return messages

    def router(self) -> APIRouter:
        """Return the routes under /cds-services."""
        router = APIRouter(prefix="/cds-services")

        @router.get("")
        async def discovery() -> Response:
            services = [
                {"id": f"febris-{hook}", "hook": hook, "title": "Febris", "description": words, "prefetch": _PREFETCH}
                for hook, words in _HOOKS.items()
            ]
            return _json({"services": services})

        @router.post("/{service}")
        async def call_service(request: Request, service: str) -> Response:
            hook, call = _hook(service), await _body(request, _Call)
            if call.hook != hook:
                raise HTTPException(400, f"This service is for the hook {hook}.")
            key = f"Patient/{call.context.patient_id.removeprefix('Patient/')}"
            user = (call.context.user_id or "")[:200]
            base, holder = base_of(request, self._sources.settings), f"{client_of(request)} {user}".strip()
            answer, patients = await asyncio.to_thread(self._answer, call, key, base, holder)
            await self._sources.audit.record(request, patients, holder)
            return _json({"cards": answer})

        @router.post("/{service}/feedback")
        async def take_feedback(request: Request, service: str) -> Response:
            _hook(service)
            said = (await _body(request, _Feedback)).feedback
            if messages := await asyncio.to_thread(self._feedback, said, client_of(request)):
                await self._appender.append(messages)
            self._overridden.extend(each.card.lower() for each in said if each.outcome == "overridden")
            return _json({})

        return router
