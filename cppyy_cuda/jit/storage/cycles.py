"""Finds the blocks that lie on a cycle of a control-flow graph, by Kosaraju's strongly connected components."""

from collections import defaultdict


def _by_finishing_time(successors: dict[int, list[int]]) -> list[int]:
    finished, seen = [], set()
    pending = [(label, False) for label in successors]
    while pending:
        label, is_done = pending.pop()
        if is_done:
            finished.append(label)
        elif label not in seen:
            seen.add(label)
            pending.append((label, True))
            pending += [(following, False) for following in successors[label]]
    return finished


def members(successors: dict[int, list[int]]) -> set[int]:
    """Returns the labels from which a path leads back to themselves. `successors` has the edges from each label."""
    predecessors = defaultdict(list)
    for label, targets in successors.items():
        for following in targets:
            predecessors[following].append(label)
    component: dict[int, int] = {}
    for root in reversed(_by_finishing_time(successors)):
        pending = [root]
        while pending:
            if (label := pending.pop()) not in component:
                component[label] = root
                pending += predecessors[label]
    return {
        label
        for label, targets in successors.items()
        if any(component[following] == component[label] for following in targets)
    }
