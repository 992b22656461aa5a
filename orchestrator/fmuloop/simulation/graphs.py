"""What ordering and grouping need of directed graphs. A graph gives, for each node, those that it needs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node")
Graph = Mapping[Node, Sequence[Node]]


def _post_order(graph: Graph[Node], start: Node, seen: set[Node]) -> Iterator[Node]:
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(graph[start]))]
    while path:
        for node in path[-1][1]:
            if node not in seen:
                seen.add(node)
                path.append((node, iter(graph[node])))
                break
        else:
            yield path.pop()[0]


def _reversed(graph: Graph[Node]) -> dict[Node, list[Node]]:
    users: dict[Node, list[Node]] = {node: [] for node in graph}
    for node, needs in graph.items():
        for needed in needs:
            users[needed].append(node)
    return users


def strong_components(graph: Graph[Node]) -> list[list[Node]]:
    """The sets of nodes that all need each other, each after those that it needs (Kosaraju's method)."""
    users, seen = _reversed(graph), set[Node]()
    finished = [node for start in reversed(list(graph)) for node in _post_order(users, start, seen)]
    seen = set()
    return [found for start in reversed(finished) if (found := list(_post_order(graph, start, seen)))]


def cycles(graph: Graph[Node]) -> list[list[Node]]:
    return [each for each in strong_components(graph) if len(each) > 1 or each[0] in graph[each[0]]]


def connected_components(graph: Graph[Node]) -> list[list[Node]]:
    """Whatever the direction of the edges. Within each, a node follows those that it needs, where it can."""
    users = _reversed(graph)
    neighbours, seen = {node: [*needs, *users[node]] for node, needs in graph.items()}, set[Node]()
    ordered = (node for component in strong_components(graph) for node in component)
    places = {node: place for place, node in enumerate(ordered)}
    components = (sorted(_post_order(neighbours, start, seen), key=places.__getitem__) for start in graph)
    return [each for each in components if each]
