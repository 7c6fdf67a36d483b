"""An HL7 v2 message as segments and fields. python-hl7 takes longer to parse one than Febris to store and score it."""

import re
from codecs import BOM_UTF8

from msgspec import Struct

from services.ingest.fhir.body import UnreadableError
from shared.hl7.wire import END, START, Delimiters

MAX_BYTES = 16 << 20
MAX_SEGMENTS = 20_000
MAX_DELIMITERS = 1_000_000
_HEAD = re.compile(rb"MSH([^\w\s])([^\w\s])([^\w\s])([^\w\s])\4?([^\w\s])[^\w\s]?\1")
_CHARACTER_SETS = {f"8859/{n}".encode(): f"iso8859-{n}" for n in (*range(1, 10), 15)}
_FRAMING = b" \t\r\n" + START + END
_NULL = '""'


class Value(Struct, gc=False):
    """One repetition of a field. Its parts are numbered from 1, as the standard numbers them."""

    components: list[str]
    delimiters: Delimiters

    def __getitem__(self, number: int) -> str:
        if number > len(self.components):
            return ""
        text = self.components[number - 1]
        return text if not text or text.isalnum() else self.sub(number, 1)

    def sub(self, number: int, within: int) -> str:
        parts = (
            self.components[number - 1].split(self.delimiters.subcomponent) if number <= len(self.components) else ()
        )
        text = self.delimiters.unescaped(parts[within - 1]).strip() if within <= len(parts) else ""
        return "" if text == _NULL else text

    @property
    def whole(self) -> str:
        """For free text, in which senders often leave delimiters unescaped."""
        text = self.delimiters.unescaped(self.delimiters.component.join(self.components)).strip()
        return "" if text == _NULL else text


class Segment(Struct, gc=False):
    name: str
    fields: list[str]
    delimiters: Delimiters

    def raw(self, number: int) -> str:
        return self.fields[number] if number < len(self.fields) else ""

    def all(self, number: int) -> list[Value]:
        if number >= len(self.fields) or not self.fields[number]:
            return []
        repetitions = self.fields[number].split(self.delimiters.repetition)
        return [Value(each.split(self.delimiters.component), self.delimiters) for each in repetitions if each]

    def first(self, number: int) -> Value:
        text = self.fields[number].partition(self.delimiters.repetition)[0] if number < len(self.fields) else ""
        return Value(text.split(self.delimiters.component), self.delimiters)

    def __getitem__(self, number: int) -> str:
        """A field's first component."""
        text = self.fields[number] if number < len(self.fields) else ""
        return text if not text or text.isalnum() else self.first(number)[1]


ABSENT = Segment("", [""], Delimiters())


def find(segments: list[Segment], name: str) -> Segment:
    for segment in segments:
        if segment.name == name:
            return segment
    return ABSENT


def is_hl7(data: bytes) -> bool:
    return re.match(rb"(MSH|FHS|BHS)[^\w\s]{4}", data[:300].removeprefix(BOM_UTF8).lstrip(_FRAMING)) is not None


def header_of(data: bytes) -> Segment:
    """As much of an MSH as can be read, even of a message that cannot."""
    try:
        return parse(re.split(rb"[\r\n]", data[:10_000].removeprefix(BOM_UTF8).lstrip(_FRAMING))[0])[0]
    except UnreadableError:
        return ABSENT


def parse(data: bytes) -> list[Segment]:
    """Raises UnreadableError."""
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"The message is over the limit of {MAX_BYTES >> 20} MiB.", 413)
    data = data.removeprefix(BOM_UTF8).strip(_FRAMING)
    head = _HEAD.match(data)
    if head is None or len(set(head.groups())) < 5 or not head[0].isascii():
        raise UnreadableError("The message does not begin with an MSH segment and its delimiters.")
    if max(data.count(b"\r"), data.count(b"\n")) > MAX_SEGMENTS:
        raise UnreadableError(f"The message has more than the limit of {MAX_SEGMENTS:,} segments.", 413)
    if len(data) > MAX_DELIMITERS and sum(map(data.count, head.groups())) > MAX_DELIMITERS:
        raise UnreadableError(f"The message has more than the limit of {MAX_DELIMITERS:,} delimiters.", 413)
    declared = re.split(rb"[\r\n]", data, maxsplit=1)[0].split(head[1])[17:18]
    text = data.decode(_CHARACTER_SETS.get(b"".join(declared), "utf-8"), "replace")
    delimiters = Delimiters(*map(bytes.decode, head.groups()))
    # A line break ends a segment only where another begins: senders leave line feeds in text.
    lines = re.split(rf"[\r\n][ \t]{{0,8}}(?=[A-Z][A-Z0-9]{{2}}(?:{re.escape(delimiters.field)}|\r))", text)
    segments = [Segment(line[:3], line.rstrip("\r\n").split(delimiters.field), delimiters) for line in lines]
    segments[0].fields.insert(1, delimiters.field)
    if any(segment.name == "MSH" for segment in segments[1:]):
        raise UnreadableError("It holds several messages. Send each by itself.")
    return segments
