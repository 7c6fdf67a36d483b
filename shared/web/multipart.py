"""The parts of a multipart/related body, as DICOMweb sends them."""

from python_multipart.multipart import MultipartParser, parse_options_header


def parts_in(body: bytes, content_type: str) -> list[bytes]:
    """Raises ValueError."""
    kind, options = parse_options_header(content_type)
    if kind != b"multipart/related" or not options.get(b"boundary"):
        raise ValueError("it is not multipart/related with a boundary")
    parts: list[bytearray] = []
    ended: list[bool] = []
    parser = MultipartParser(
        options[b"boundary"],
        {
            "on_part_begin": lambda: parts.append(bytearray()),
            "on_part_data": lambda data, start, end: parts[-1].extend(data[start:end]),
            "on_end": lambda: ended.append(True),
        },
    )
    parser.write(body)
    if not ended:
        raise ValueError("it is cut short")
    return list(map(bytes, parts))
