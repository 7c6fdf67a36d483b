"""Exact inference, compiled to a few table look-ups.

Given ten hub nodes, the others fall into small independent groups. Each group gets a table with one row for every
combination of its nodes' states, "not observed" among them, and of the context hubs that it depends on. A row holds
the group's factor for each combination of the latent hubs. A query multiplies one row from each group.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from services.bn.network import Array, Tables, structure
from shared.errors import FebrisError

CONTEXT = ("AgeGroup", "PrevUriKidProbs", "OnAbxEDGroup3", "Diarrhea")
LATENT = ("CauseUTI", "EcoliPresence", "OtherGramNegPresence", "GramPosPresence", "ContaminationRisk", "CurrPhenotype")

_ROWS_PER_GROUP = 2600
_NEVER_ZERO = 1e-300

Evidence = Mapping[str, str]
Indices = NDArray[np.intp]


class _Group(NamedTuple):
    nodes: tuple[str, ...]
    factors: tuple[str, ...]
    """The nodes whose tables it multiplies."""


class _Readout(NamedTuple):
    """How to read a list of posteriors off the joint distribution of the hubs."""

    groups: Indices
    steps: Indices
    """For each state of each target that is no hub: its group, and how far its row lies from "not observed"."""
    latent: Array
    context: Array | None
    slices: list[tuple[str, tuple[str, ...], int, int]]


def _size(name: str) -> int:
    return len(structure()[name].states)


def _family(name: str) -> tuple[str, ...]:
    return *structure()[name].parents, name


def _rows_in(group: _Group) -> int:
    context = {axis for name in group.factors for axis in _family(name) if axis in CONTEXT}
    return math.prod(map(_size, context)) * math.prod(_size(node) + 1 for node in group.nodes)


def _joined(groups: Sequence[_Group]) -> _Group:
    nodes = dict.fromkeys(node for group in groups for node in group.nodes)
    return _Group(tuple(nodes), tuple(name for group in groups for name in group.factors))


def _groups() -> list[_Group]:
    apart: list[_Group] = []
    for name in structure():
        own = _Group(tuple(axis for axis in _family(name) if axis not in CONTEXT + LATENT), (name,))
        linked = [group for group in apart if set(group.nodes) & set(own.nodes)]
        apart = [group for group in apart if group not in linked] + [_joined([*linked, own])]
    packed: list[_Group] = []
    for group in sorted(apart, key=_rows_in, reverse=True):
        room = next((other for other in packed if _rows_in(_joined([other, group])) <= _ROWS_PER_GROUP), None)
        packed = [other for other in packed if other is not room] + [_joined([room, group]) if room else group]
    return packed


def _spread(table: Array, axes: Sequence[str], over: Sequence[str]) -> Array:
    order = sorted(range(len(axes)), key=lambda axis: over.index(axes[axis]))
    return table.transpose(order).reshape([_size(name) if name in axes else 1 for name in over])


def _table_of(group: _Group, tables: Tables) -> Array:
    axes = (*CONTEXT, *group.nodes, *LATENT)
    table: Array = reduce(np.multiply, (_spread(tables[name], _family(name), axes) for name in group.factors))
    for axis in range(len(CONTEXT), len(CONTEXT) + len(group.nodes)):
        table = np.concatenate([table.sum(axis, keepdims=True), table], axis)
    return np.broadcast_to(table, (*table.shape[: -len(LATENT)], *map(_size, LATENT)))


def _indicators(hubs: Sequence[str]) -> dict[str, Array]:
    """For each hub, which of its states each combination of these hubs has."""
    combinations = np.array(list(product(*(range(_size(hub)) for hub in hubs))))
    return {hub: np.eye(_size(hub))[combinations[:, axis]] for axis, hub in enumerate(hubs)}


class Plan:
    def __init__(self, tables: Tables) -> None:
        self._context, self._latent = _indicators(CONTEXT), _indicators(LATENT)
        self._moves: dict[tuple[str, str], tuple[int, int]] = {}
        blocks, firsts, start = [], [], 0
        for number, group in enumerate(_groups()):
            table = _table_of(group, tables)
            contexts, states = table.shape[: len(CONTEXT)], table.shape[len(CONTEXT) : -len(LATENT)]
            for axis, node in enumerate(group.nodes):
                for index, state in enumerate(structure()[node].states, 1):
                    self._moves[node, state] = number, index * math.prod(states[axis + 1 :])
            first = start + np.arange(math.prod(contexts)).reshape(contexts) * math.prod(states)
            firsts.append(np.broadcast_to(first, tuple(map(_size, CONTEXT))).ravel())
            blocks.append(table.reshape(math.prod(contexts) * math.prod(states), -1))
            start += len(blocks[-1])
        self._rows = np.concatenate(blocks)
        self._firsts = np.stack(firsts)
        self._given = lru_cache(maxsize=1024)(self._compile_hubs)
        self._readout = lru_cache(maxsize=1024)(self._compile_readout)

    def _compile_hubs(self, hubs: tuple[tuple[str, str], ...]) -> tuple[Indices, Indices, Array | None]:
        """The contexts that this evidence leaves open, each group's first row in them, and a mask for the latents."""
        open_contexts, mask = np.ones(self._firsts.shape[1]), None
        for hub, state in hubs:
            index = structure()[hub].states.index(state)
            if hub in CONTEXT:
                open_contexts = open_contexts * self._context[hub][:, index]
            else:
                mask = self._latent[hub][:, index] * (1.0 if mask is None else mask)
        contexts = np.flatnonzero(open_contexts)
        return contexts, np.ascontiguousarray(self._firsts[:, contexts]), mask

    def _compile_readout(self, targets: tuple[str, ...]) -> _Readout:
        nodes = structure()
        latent, context = [t for t in targets if t in LATENT], [t for t in targets if t in CONTEXT]
        others = [target for target in targets if target not in LATENT + CONTEXT]
        moves = np.array([self._moves[t, state] for t in others for state in nodes[t].states], np.intp).reshape(-1, 2)
        slices, start = [], 1
        for target in (*latent, *context, *others):
            slices.append((target, nodes[target].states, start, start + _size(target)))
            start += _size(target)
        return _Readout(
            moves[:, 0].copy(),
            moves[:, 1:].copy(),
            np.hstack([np.ones((self._rows.shape[1], 1)), *(self._latent[hub] for hub in latent)]),
            np.hstack([self._context[hub] for hub in context]) if context else None,
            slices,
        )

    def posteriors(self, evidence: Evidence, targets: Sequence[str]) -> dict[str, dict[str, float]]:
        """By node, then state. Names must be spelt as in the structure, and no target may be observed."""
        offsets, hubs = [0] * len(self._firsts), []
        for item in evidence.items():
            if move := self._moves.get(item):
                offsets[move[0]] += move[1]
            else:
                hubs.append(item)
        contexts, firsts, mask = self._given(tuple(hubs))
        readout = self._readout(tuple(targets))
        index = firsts + np.array(offsets)[:, None]
        factors = self._rows.take(index, 0)
        joint = np.multiply.reduce(factors, 0)
        if mask is not None:
            joint *= mask
        sums: list[float] = (np.add.reduce(joint, 0) @ readout.latent).tolist()
        if readout.context is not None:
            sums += (joint.sum(1) @ readout.context[contexts]).tolist()
        if len(readout.groups):
            shares = self._rows.take(index.take(readout.groups, 0) + readout.steps, 0)
            shares /= factors.take(readout.groups, 0) + _NEVER_ZERO
            sums += (shares.reshape(len(shares), -1) @ joint.ravel()).tolist()
        total = sums[0]
        if not total > 0:
            raise FebrisError("The network gives this evidence no chance of occurring together.")
        sums = [part / total for part in sums]
        return {
            target: dict(zip(states, sums[start:end], strict=True)) for target, states, start, end in readout.slices
        }
