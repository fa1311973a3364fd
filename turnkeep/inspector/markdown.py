"""Parses a reply's Markdown into a tree of plain data, which the page builds into elements. No HTML is made."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

MAX_MARKDOWN_CHARACTERS = 100_000

Span = tuple[int, int]

_DEEPEST = 20
_MOST_TOKENS = 50_000
_LINE_END = re.compile(r"\r\n?|\n")
_WEB_ADDRESS = re.compile("https?://", re.IGNORECASE)
_LINE_BREAK = re.compile("<br ?/?>", re.IGNORECASE)
_FORMULA_ENDS = {"\\[": "\\]", "$$": "$$"}
# A lone dollar sign is more often a price or a shell variable, so it takes more to read one as a formula's.
_INLINE_FORMULA = re.compile(r"\\\([^`\n]{1,500}?\\\)|\$\$[^`$]{1,500}\$\$|\$[A-Za-z\\][^`$\n]{0,500}(?<![\s*])\$")
_CJK = re.compile("[\u3000-\u9fff\uff00-\uffef]")


class Element(NamedTuple):
    tag: str
    attributes: dict[str, str]
    children: list["Element | str"]


Node = Element | str


def parse(text: str, mark: Span | None = None) -> list[Node] | None:
    """Parse Markdown, wrapping what comes from the span `mark` in `mark` elements.

    Returns None for a text that is too long or too deeply nested, which is then shown as it is.
    """
    if len(text) > MAX_MARKDOWN_CHARACTERS:
        return None
    tokens = [token for block in _parser.parse(text) for token in (block, *(block.children or ()))]
    depths = accumulate(token.nesting for token in tokens)
    if len(tokens) > _MOST_TOKENS or max(depths, default=0) > _DEEPEST:
        return None
    marker = _Marker(text, mark)
    open_elements = [Element("", {}, [])]
    for token in tokens:
        marker.enter(token)
        if token.hidden:  # the paragraphs of a tight list
            continue
        if token.nesting > 0:
            element = Element(token.tag, {name: str(value) for name, value in token.attrs.items()}, [])
            open_elements[-1].children.append(element)
            open_elements.append(element)
        elif token.nesting < 0:
            open_elements.pop()
        else:
            open_elements[-1].children.extend(_leaf(token, marker))
    return open_elements[0].children


def parse_passage(text: str, span: Span) -> list[Node] | None:
    """Parse one span of a text as it reads in the whole, so that a part of a table or of code is still that."""
    return _marked_part(parse(text, span) or []) or None


def _marked_part(nodes: list[Node]) -> list[Node]:
    """Keep the nodes from the first mark to the last."""
    places = [place for place, node in enumerate(nodes) if _has_mark(node)]
    kept: list[Node] = []
    for node in nodes[places[0] : places[-1] + 1] if places else ():
        if isinstance(node, str) or node.tag == "tr":  # a row keeps all its cells, or the columns would shift
            kept.append(node)
        elif node.tag == "ol":
            skipped = [*map(_has_mark, node.children), True].index(True)
            start = int(node.attributes.get("start", 1)) + skipped
            kept.append(Element("ol", {"start": str(start)}, _marked_part(node.children)))
        else:
            kept.append(node if node.tag == "mark" else node._replace(children=_marked_part(node.children)))
    return kept


def _has_mark(node: Node) -> bool:
    return not isinstance(node, str) and (node.tag == "mark" or any(map(_has_mark, node.children)))


class _Marker:
    """Finds each piece of output in the source, in order, to tell which of it lies in the marked span.

    The parser gives the lines of a block, but no offsets within them.
    """

    def __init__(self, source: str, mark: Span | None) -> None:
        self._source, self._mark = source, mark
        self._line_starts = [0, *(end.end() for end in _LINE_END.finditer(source)), len(source)]
        self._position = self._block_end = 0

    def enter(self, token: Token) -> None:
        if token.map:
            first_line, end_line = token.map
            first_line += token.type == "fence"
            self._position = max(self._position, self._line_starts[first_line])
            self._block_end = self._line_starts[end_line]

    def marked(self, text: str) -> list[Node]:
        if not self._mark:
            return [text]
        flags = [self._mark[0] <= position < self._mark[1] for position in self._positions(text)]
        if True not in flags:
            return [text]
        start, stop = flags.index(True), len(flags) - flags[::-1].index(True)
        parts: list[Node] = [text[:start], Element("mark", {}, [text[start:stop]]), text[stop:]]
        return [part for part in parts if part]

    def _positions(self, text: str) -> Iterator[int]:
        """Yield the offset in the source of each character. A line is sought whole, and failing that by character."""
        for line in text.splitlines(keepends=True):
            for piece in [line] if self._source.find(line, self._position, self._block_end) >= 0 else line:
                if (found := self._source.find(piece, self._position, self._block_end)) < 0:
                    yield self._position  # spelled otherwise there, as an entity is
                else:
                    self._position = found + len(piece)
                    yield from range(found, self._position)


def _leaf(token: Token, marker: _Marker) -> list[Node]:
    match token.type:
        case "text" if token.content:
            return marker.marked(token.content)
        case "code_inline":
            return [Element("code", {}, marker.marked(token.content))]
        case "fence" | "code_block":
            return [Element("pre", {}, marker.marked(token.content.removesuffix("\n")))]
        case "image":
            return [Element("img", {"src": str(token.attrs["src"])}, marker.marked(token.content))]
        case "softbreak" | "hardbreak" | "hr":
            return [Element(token.tag, {}, [])]
    return []


def _emphasis_beside_chinese(state: StateInline, silent: bool) -> bool:
    """Read `**注意：**先关电源` as bold. CommonMark wants a space after such punctuation, and Chinese has none."""
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if _CJK.search(before + after):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
    return True


def _formula_block(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Show a formula on lines of its own as code. As Markdown, a line of `=` or `- x` would be a heading or a list."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    opener, rest, last = line(first)[:2], line(first)[2:], first
    if not (closer := _FORMULA_ENDS.get(opener)):
        return False
    while closer not in rest:
        last += 1
        if last >= end or not (rest := line(last)) or (rest.startswith(opener) and rest != closer):
            return False
    if rest.partition(closer)[2]:  # words follow, as in an escaped "[1] Smith"
        return False
    if not silent:
        token = state.push("code_block", "code", 0)
        token.content, token.map = state.getLines(first, last + 1, state.blkIndent, False), [first, last + 1]
        state.line = last + 1
    return True


def _inline_formula(state: StateInline, silent: bool) -> bool:
    """Keep a formula as it is written. As Markdown, it would lose its backslashes and asterisks."""
    if not (found := _INLINE_FORMULA.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _line_break(state: StateInline, silent: bool) -> bool:
    """Read `<br>`, which is the only way to break a line in a table's cell."""
    if not (found := _LINE_BREAK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = found.end()
    return True


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        # CommonMark with tables and strikethrough, and HTML left as text. The parser drops blocks past its depth,
        # so that is just over the depth at which `parse` gives up.
        super().__init__("js-default", {"maxNesting": _DEEPEST + 1})
        self.inline.ruler.before("emphasis", "emphasis_beside_chinese", _emphasis_beside_chinese)
        self.inline.ruler.before("escape", "inline_formula", _inline_formula)
        self.inline.ruler.push("line_break", _line_break)
        self.block.ruler.after("fence", "formula_block", _formula_block, {"alt": ["paragraph"]})

    def validateLink(self, url: str) -> bool:
        """Accept http(s) links only. Any other stays as the text that it was written in."""
        return bool(_WEB_ADDRESS.match(url))


_parser = _Parser()
