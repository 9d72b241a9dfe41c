"""A shell script as statements, pipelines and commands, read with tree-sitter."""

import contextlib
import functools
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_JOINED = {"list", "pipeline", "negated_command"}
_COMPOUND = {"subshell", "compound_statement", "function_definition", "case_statement", "if_statement"}
_COMPOUND |= {"while_statement", "for_statement", "c_style_for_statement"}
_STATEMENTS = _SIMPLE | _JOINED | _COMPOUND | {"redirected_statement", "test_command"}
_MOST_PIPES = 500  # a pipeline's time grows with the square of its length
_MOST_CPU_SECONDS = 1  # so does that of mending errors, while the longest sound script needs a fraction of this
_CLAUSES = {"do_group", "elif_clause", "else_clause", "case_item"}
# The grammar does not know `time` before a compound command, and takes `\cp` for a word of the line before.
_MISREAD = re.compile(rb"\btime(?= +(?:[{(]|(?:for|while|if)\b))|(?<=\n)\\(?=\w)")


class UnreadableError(ValueError):
    """The script is wrong, or uses syntax that the grammar lacks."""


@dataclass
class Command:
    start: int  # in bytes of UTF-8
    end: int
    text: str
    kind: str
    """`simple`, `test` (`[ ]` and `[[ ]]`), `arithmetic`, or the grammar's name for a compound command."""
    written: Sequence[str] = ()
    """The program and its arguments."""
    conditions: list["Statement"] = field(default_factory=list)
    bodies: list[list["Statement"]] = field(default_factory=list)
    is_redirected: bool = False

    @functools.cached_property
    def words(self) -> list[str]:
        """Without their quotes."""
        return list(map(_unquoted, self.written))

    @property
    def name(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""


@dataclass
class Pipeline:
    parts: list[Command] = field(default_factory=list)
    is_negated: bool = False
    operator: str = ""
    """The `&&` or `||` that follows it."""


@dataclass
class Statement:
    pipelines: list[Pipeline]
    is_in_background: bool = False


def parse(script: str) -> list[Statement]:
    source = script.encode()
    return [_statement(node, source) for node in _tree(source).children if node.type in _STATEMENTS]


def commands_in(statements: Sequence[Statement]) -> Iterator[Command]:
    """Yield the commands at any depth, each before those nested in it. Command substitutions are not entered."""
    for statement in statements:
        for pipeline in statement.pipelines:
            for command in pipeline.parts:
                yield command
                for block in (command.conditions, *command.bodies):
                    yield from commands_in(block)


@functools.cache
def _parser_factory() -> "functools.partial[Parser]":
    import tree_sitter
    import tree_sitter_bash

    return functools.partial(tree_sitter.Parser, tree_sitter.Language(tree_sitter_bash.language()))


def _tree(source: bytes) -> "Node":
    """What the grammar misreads is first replaced by text of the same length that it reads rightly."""
    if source.count(b"|") > _MOST_PIPES:
        raise UnreadableError
    letters = re.sub(rb"[\x80-\xff]", b"x", source)  # the shell gives them no meaning, and the grammar trips on some
    parser, text = _parser_factory()(), bytearray(_MISREAD.sub(lambda found: b" " * len(found[0]), letters))
    deadline = time.thread_time() + _MOST_CPU_SECONDS
    for _ in range(20):
        root = _parsed(parser, bytes(text), deadline)
        if not (changes := list(_here_documents(root)) or list(_swallowed_line_ends(root, text))):
            break
        for start, replacement in changes:
            text[start : start + len(replacement)] = replacement
    if root.has_error or changes or any(_joins_backticks(node, text) for node in _descendants(root)):
        raise UnreadableError
    return root


def _parsed(parser: "Parser", text: bytes, deadline: float) -> "Node":
    """The parser is fed in pieces. That lets other threads run meanwhile, and the text can end at the deadline."""
    tree = parser.parse(lambda start, _: text[start : start + 256] if time.thread_time() < deadline else b"")
    if time.thread_time() >= deadline:
        raise UnreadableError
    return tree.root_node


def _joins_backticks(node: "Node", source: bytearray) -> bool:
    """Whether the grammar took two backtick substitutions, and the text between them, for one."""
    text = source[node.start_byte : node.end_byte] if node.type == "command_substitution" else b""
    return text.lstrip().startswith(b"`") and len(re.findall(rb"(?<!\\)`", text)) > 2


def _descendants(root: "Node") -> list["Node"]:
    nodes = [(root, 0)]
    for node, depth in nodes:  # grows as it goes
        if depth > 200:  # whatever walks the statements is recursive
            raise UnreadableError
        nodes.extend((child, depth + 1) for child in node.children)
    return [node for node, _ in nodes]


def _here_documents(root: "Node") -> Iterator[tuple[int, bytes]]:
    """Each becomes a plain `<file`, since the grammar puts the rest of the line inside it."""
    for node in _descendants(root):
        if node.type == "heredoc_redirect":
            parts = {child.type: child for child in node.children if not child.is_missing}
            if not (end := parts.get("heredoc_end")):
                raise UnreadableError
            body = parts.get("heredoc_body", end).start_byte
            yield node.start_byte, b"<".ljust(parts["heredoc_start"].end_byte - node.start_byte, b"_")
            yield body, b" " * (end.end_byte - body)


def _swallowed_line_ends(root: "Node", text: bytearray) -> Iterator[tuple[int, bytes]]:
    """After some pipelines the grammar takes the next line for more arguments. A `;` ends the command for it."""
    for node in _descendants(root):
        if node.type in _SIMPLE or node.type in ("file_redirect", "redirected_statement"):
            for one, other in pairwise(child for child in node.children if child.type != "comment"):
                if re.search(rb"(?<!\\)\n", text[one.end_byte : other.start_byte + 1]):
                    yield one.end_byte, b";"
                    break


def _statement(node: "Node", source: bytes) -> Statement:
    """Build a statement from a node.

    Its parts are regrouped, since the grammar binds a redirection to all of `a && b`.
    """
    pipelines = [Pipeline()]
    for item in _flattened(node, source):
        if isinstance(item, Command):
            pipelines[-1].parts.append(item)
        elif item == "!":
            pipelines[-1].is_negated = True
        elif item in ("&&", "||"):
            pipelines[-1].operator = item
            pipelines.append(Pipeline())
    return Statement(pipelines, is_in_background=bool(node.next_sibling and node.next_sibling.type == "&"))


def _flattened(node: "Node", source: bytes) -> list[Command | str]:
    if node.type in _JOINED:
        return [item for child in node.children for item in _flattened(child, source)]
    if node.type not in _STATEMENTS:
        return [node.type]
    if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
        *earlier, last = _flattened(body, source)
        assert isinstance(last, Command)
        last.end, last.text, last.is_redirected = node.end_byte, source[last.start : node.end_byte].decode(), True
        return [*earlier, last]
    command = Command(node.start_byte, node.end_byte, source[node.start_byte : node.end_byte].decode(), "simple")
    if node.type == "command":
        words = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        command.written = [source[word.start_byte : word.end_byte].decode() for word in words]
    elif node.type == "test_command":
        command.kind = "test"
    elif command.text.startswith("(("):
        command.kind = "arithmetic"
    elif node.type in _COMPOUND:
        command.kind = node.type
        _read_blocks(node, source, command)
    return [command]


def _read_blocks(node: "Node", source: bytes, command: Command) -> None:
    block: list[Statement] = []
    command.bodies.append(block)
    for child in node.children:
        if child.type in ("if", "elif", "while", "until"):
            block = command.conditions
        elif child.type == "then":
            command.bodies.append(block := [])
        elif child.type in _CLAUSES:
            _read_blocks(child, source, command)
        elif child.type in _STATEMENTS and not (node.type == "c_style_for_statement" and child.type in _SIMPLE):
            block.append(_statement(child, source))


def _unquoted(word: str) -> str:
    with contextlib.suppress(ValueError):
        return " ".join(shlex.split(word))
    return word
