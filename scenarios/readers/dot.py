"""The nodes and edges of a graph in Graphviz's DOT language."""

import re
from pathlib import Path
from typing import Any

from scenarios.errors import InputError

MAX_DOT_CHARACTERS = 500_000  # the parser is slow
MAX_DEPTH = 8
MAX_EDGES = 1_000_000  # an edge between two groups joins every pair
COMMENT = r"//[^\n]*|/\*.*?\*/|^#[^\n]*"
QUOTED = r'"(?:\\.|[^"\\])*+"'
NODE = rf"(?:{QUOTED}|[\w.]++)"
ATTRIBUTES = rf'\[(?:{QUOTED}|[^"\]])*+\]'
OPENING = rf"(?:strict\s+)?(?:di)?graph\b\s*(?:{QUOTED}|[^{{\n,;]*)\s*\{{"
# Whatever may hold a comma of its own comes first, and is passed over.
NODE_LIST = (
    rf"{COMMENT}|{ATTRIBUTES}|(?P<arrow>->\s*)?(?P<nodes>{NODE}(?:\s*,\s*{NODE})++)(?P<attributes>\s*{ATTRIBUTES})?"
    rf"|{NODE}"
)

Attributes = dict[str, str]


def graph_start(text: str) -> int | None:
    """Where a DOT graph begins, or None if the text has none. A tool may have printed some lines before it."""
    opening = text[:100_000]
    if re.match(rf"(?ims)(?:\s|{COMMENT})*+{OPENING}", opening):
        return 0
    found = re.search(rf"(?im)^(?=(?:strict\s+)?digraph){OPENING}", opening)
    return found.start() if found else None


def refuse_long_graph(text: str, path: Path) -> None:
    """Raises InputError if the text, which may be only a file's start, is DOT and past the limit."""
    if len(text) > MAX_DOT_CHARACTERS and graph_start(text) is not None:
        raise InputError(f"{path}: past the limit of {MAX_DOT_CHARACTERS:,} characters for DOT; use GraphML")


def _without_node_lists(found: re.Match[str]) -> str:
    """pydot does not read `a, b -> c`, so it is given `{a b} -> c`, which means the same."""
    if not found["nodes"]:
        return found[0]
    nodes = re.findall(NODE, found["nodes"])
    if found["attributes"] and not found["arrow"]:
        return "; ".join(node + found["attributes"] for node in nodes)
    return f"{found['arrow'] or ''}{{{' '.join(nodes)}}}{found['attributes'] or ''}"


def parse_dot(text: str, path: Path) -> tuple[dict[str, Attributes], list[tuple[str, str]]]:
    """Each node's attributes, and the edges. Subgraphs and `node [...]` defaults count as they do in Graphviz."""
    from pydot.dot_parser import GraphParser
    from pyparsing import ParseBaseException

    refuse_long_graph(text, path)
    start = graph_start(text) or 0
    text = "\n" * text.count("\n", 0, start) + text[start:]  # so that lines keep their numbers
    text = re.sub(NODE_LIST, _without_node_lists, text, flags=re.MULTILINE | re.DOTALL)
    depth = 0
    for brace in re.findall("[{}]", text):
        depth += 1 if brace == "{" else -1
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: subgraphs are nested past the limit of {MAX_DEPTH} levels")
    try:
        graphs = GraphParser.parser.parse_string(text, parse_all=True)
    except ParseBaseException as error:
        raise InputError(f"{path}: line {error.lineno}: not valid DOT: {error.msg:.100}") from None
    if len(graphs) > 1:
        raise InputError(f"{path}: it holds {len(graphs)} graphs; keep one")
    if graphs[0].get_type() != "digraph":
        raise InputError(f"{path}: the graph is undirected, so it does not say which job comes first")
    walk = _Walk(path)
    walk.graph(graphs[0].obj_dict, {})
    return walk.nodes, walk.edges


class _Walk:
    """networkx's own conversion leaves out subgraphs and defaults, and so would lose jobs without a word."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.nodes: dict[str, Attributes] = {}
        self.edges: list[tuple[str, str]] = []

    def graph(self, graph: Any, defaults: Attributes) -> list[str]:
        """Take in a graph's statements in their order, and return the nodes that it names."""
        statements = [
            (kind, statement)
            for kind in ("nodes", "edges", "subgraphs")
            for alike in graph[kind].values()
            for statement in alike
        ]
        named: list[str] = []
        for kind, statement in sorted(statements, key=lambda pair: pair[1]["sequence"]):
            attributes = {_unquoted(name): _unquoted(value or "") for name, value in statement["attributes"].items()}
            if kind == "subgraphs":
                named += self.graph(statement, defaults)
            elif kind == "edges":
                parents, children = (self._end(point, defaults) for point in statement["points"])
                if len(self.edges) + len(parents) * len(children) > MAX_EDGES:
                    raise InputError(f"{self.path}: past the limit of {MAX_EDGES:,} edges")
                self.edges += [(parent, child) for parent in parents for child in children]
                named += parents + children
            elif statement["name"] == "node":
                defaults = defaults | attributes
            elif statement["name"] not in ("graph", "edge"):
                named += self._end(statement["name"], defaults)
                self.nodes[named[-1]].update(attributes)
        return list(dict.fromkeys(named))

    def _end(self, point: Any, defaults: Attributes) -> list[str]:
        if not isinstance(point, str):  # a group, as in a -> {b c}
            return self.graph(point, defaults)
        quoted = re.match(QUOTED, point)
        name = _unquoted(quoted[0]) if quoted else point.partition(":")[0]  # without its port
        self.nodes.setdefault(name, dict(defaults))
        return [name]


def _unquoted(text: str) -> str:
    if text.startswith('"'):
        return text[1:-1].replace('\\"', '"')
    return text
