"""The network: its fixed structure, and tables for it in the form that Febris stores."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from shared.config.files import read_toml
from shared.errors import FebrisError

Array = NDArray[np.float64]
Tables = Mapping[str, Array]
"""For each node, an axis for each of its parents and then one for itself."""

FILE = "network.json"


class Node(msgspec.Struct, frozen=True):
    states: tuple[str, ...]
    parents: tuple[str, ...] = ()


class _StoredNode(Node, frozen=True):
    table: tuple[float, ...] = ()


@cache
def structure() -> dict[str, Node]:
    return msgspec.convert(read_toml(Path(__file__).with_name("structure.toml")), dict[str, Node])


def shape_of(name: str) -> tuple[int, ...]:
    nodes = structure()
    return tuple(len(nodes[axis].states) for axis in (*nodes[name].parents, name))


def spelt(text: str, names: Iterable[str], what: str) -> str:
    """The name that `text` is, whatever its case."""
    for name in names:
        if name.casefold() == text.strip().casefold():
            return name
    raise FebrisError(f'"{text}" is not {what}. Choose from: {", ".join(names)}.')


def encode_tables(tables: Tables) -> bytes:
    nodes = structure().items()
    return msgspec.json.encode(
        {n: _StoredNode(v.states, v.parents, tuple(tables[n].ravel().tolist())) for n, v in nodes}
    )


def decode_tables(content: bytes) -> Tables:
    stored = msgspec.json.decode(content, type=dict[str, _StoredNode])
    return {name: np.array(node.table).reshape(shape_of(name)) for name, node in stored.items()}
