"""Finds the nodes that lie on a cycle of a directed graph, by Kosaraju's strongly connected components."""

from collections import defaultdict
from typing import TypeVar

Node = TypeVar("Node")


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


def members(successors: dict[Node, list[Node]]) -> set[Node]:
    """Returns the nodes from which a path leads back to themselves. `successors` has the edges from each node."""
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
