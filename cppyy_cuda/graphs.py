"""Searches in directed graphs: the nodes that can be reached, and the nodes that lie on a cycle."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import TypeVar

Node = TypeVar("Node")


def reachable(
    start: Iterable[Node], successors: Callable[[Node], Iterable[Node]], barred: Container[Node] = ()
) -> set[Node]:
    """Returns `start` with all that it leads to in any number of steps, none of them to a node that is `barred`."""
    reached = set(start)
    pending = list(reached)
    while pending:
        for node in successors(pending.pop()):
            if node not in reached and node not in barred:
                reached.add(node)
                pending.append(node)
    return reached


def _by_finishing_time(successors: dict[Node, list[Node]]) -> list[Node]:
    finished, seen = [], set()
    pending = [(node, False) for node in successors]
    while pending:
        node, is_done = pending.pop()
        if is_done:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending += [(following, False) for following in successors[node]]
    return finished


def on_cycles(successors: dict[Node, list[Node]]) -> set[Node]:
    """Returns the nodes from which a path leads back to themselves, by Kosaraju's strongly connected components.

    `successors` has every node as a key.
    """
    predecessors = defaultdict(list)
    for node, targets in successors.items():
        for following in targets:
            predecessors[following].append(node)
    component: dict[Node, Node] = {}
    for root in reversed(_by_finishing_time(successors)):
        pending = [root]
        while pending:
            if (node := pending.pop()) not in component:
                component[node] = root
                pending += predecessors[node]
    return {
        node
        for node, targets in successors.items()
        if any(component[following] == component[node] for following in targets)
    }
