"""Follow a file's entry function, operation by operation, and make a graph of what it does."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path

from gemmini_kernels._frontends.mlir import linalg, scalars, storage
from gemmini_kernels._frontends.mlir.nests import parts
from gemmini_kernels._frontends.mlir.parser import FUNCTIONS, MOST_OPERATIONS
from gemmini_kernels._frontends.mlir.storage import Held, held
from gemmini_kernels._frontends.mlir.syntax import Op, Type, checked
from gemmini_kernels._frontends.shapes import Suggest
from gemmini_kernels._graph import ir as g
from gemmini_kernels._graph.network import Model
from gemmini_sim import GemminiError

MOST_CALL_DEPTH = 16
_MOST_LISTED = 100
_DECLARATIONS = "memref.global", "ml_program.global", "util.global"
"""They do nothing until something uses them. torch-mlir declares a seed in every module."""
_KNOWN = {*linalg.NAMES, *storage.OPERATIONS, *scalars.ARITY, "func.call", "func.return"}
_PRINTS = "gemmini.print", "vector.print"
_KNOWN |= {"cf.assert", *_PRINTS}
_TIMERS = "rtclock", "nanoTime"
_Scope = MutableMapping[str, Held | None]
"""None stands for the result of an operation that was refused."""


def translate(
    top: list[Op], path: Path, shapes: dict[str, g.Shape], suggest: Suggest, wanted: str | None
) -> Model:
    """The entry function as a model. One error lists every refused operation, with its line."""
    symbols: dict[str, Op] = {}
    for op in _members(top):
        if (name := op.attributes.get("sym_name")) and symbols.setdefault(str(name), op) is not op:
            raise GemminiError(f"{path}:{op.line}: @{name} is defined twice")
    entry = _entry(symbols, path, wanted)
    walk = _Walk(symbols)
    for op in _members(top):
        if op.name not in (*FUNCTIONS, *_DECLARATIONS) and not op.name.startswith("transform."):
            walk.refuse(op, "not supported outside a function")
    arguments = _arguments(entry, shapes, suggest, walk)
    given = {name: each.read() for name, each in arguments.items() if each}
    results = walk.call(entry, list(arguments.values()))
    kept = (each.read() for each in (*results, *arguments.values()) if each)
    for node in g.ordered([*kept, *walk.printed, *walk.checks, *walk.products]):
        if node in walk.unsupported:
            walk.refuse(*walk.unsupported[node])
    if walk.refusals:
        lines = [f"  line {n}: {text}" for n, text in sorted(walk.refusals)]
        more = [f"  and {len(lines) - _MOST_LISTED:,} more"] * (len(lines) > _MOST_LISTED)
        raise GemminiError("\n".join([f"{path} cannot be compiled:", *lines[:_MOST_LISTED], *more]))

    outputs = {f"result{n}": each.read() for n, each in enumerate(results) if each}
    for name, each in arguments.items():
        if each and each.read() is not given[name]:
            walk.destinations.add(given[name])
            outputs |= {} if each in results else {f"{name}_out": each.read()}
    return _model(path, walk, given, outputs)


def _model(path: Path, walk: _Walk, given: dict[str, g.Node], outputs: dict[str, g.Node]) -> Model:
    """An argument that is only written is not an input. A product runs even if it is not used."""
    shown = [x for x in walk.printed if not walk.times or walk.times.isdisjoint(g.ordered([x]))]
    printed = {f"printed{n}": each for n, each in enumerate(shown)}
    if not (outputs or printed or walk.products):
        raise GemminiError(f"{path}: the function returns nothing, and writes to no argument")
    needed = set(g.ordered([*outputs.values(), *shown, *walk.checks]))
    effects = *walk.checks, *(each for each in dict.fromkeys(walk.products) if each not in needed)
    needed.update(g.ordered(effects))
    inputs = {name: x for name, x in given.items() if x in needed or x not in walk.destinations}
    graph = g.Graph(inputs, outputs | printed, effects)
    model = Model(name=path.stem, graph=graph, printed=[*printed])
    if walk.storage.elided:
        model.why_no_values = "the file leaves out the data of some constants"
        model.note(f"{model.why_no_values}, which are random")
    if walk.times:
        model.note("its timers read 0, and their times are not printed: see the layers' cycles")
    return model


def _members(ops: list[Op]) -> Iterator[Op]:
    for op in ops:
        if op.name != "builtin.module":
            yield op
        elif op.body:
            yield from _members(op.body.ops)


def _entry(symbols: dict[str, Op], path: Path, wanted: str | None) -> Op:
    functions = {
        n: op for n, op in symbols.items() if op.name in FUNCTIONS and op.body and op.body.ops
    }
    listed = ", ".join(f"@{name}" for name in [*functions][:40])
    if wanted is not None:
        if wanted.removeprefix("@") not in functions:
            raise GemminiError(f"{path} has no function {wanted!r} with a body; it has {listed}")
        return functions[wanted.removeprefix("@")]
    called = {str(op.attributes.get("callee")) for f in functions.values() for op in f.walk()}
    roots = [name for name in functions if name not in called] or list(functions)
    public = [n for n in roots if functions[n].attributes.get("sym_visibility") != "private"]
    names = ["main"] if "main" in functions else public or roots
    if not names:
        raise GemminiError(f"{path} has no func.func with a body")
    if len(names) > 1:
        raise GemminiError(f"{path} has several functions ({listed}); choose one with --entry")
    return functions[names[0]]


def _arguments(
    entry: Op, shapes: dict[str, g.Shape], suggest: Suggest, walk: _Walk
) -> dict[str, Held | None]:
    assert entry.body
    kinds = {name.removeprefix("%"): kind for name, kind in entry.body.arguments.items()}
    shapes = {name.removeprefix("%"): shape for name, shape in shapes.items()}
    if "" in shapes:
        dynamic = [name for name, kind in kinds.items() if None in kind.sizes] or [*kinds]
        if len(dynamic) != 1 or dynamic[0] in shapes:
            raise GemminiError(f"a shape needs the name of an argument: {', '.join(kinds)}")
        shapes[dynamic[0]] = shapes.pop("")
    for name in shapes.keys() - kinds.keys():
        raise GemminiError(f"no argument is called {name!r}; they are {', '.join(kinds)}")
    shapes |= suggest({name: kind.sizes for name, kind in kinds.items()}, shapes)
    arguments: dict[str, Held | None] = dict.fromkeys(kinds)
    for name, kind in kinds.items():
        try:
            if name not in shapes and None in kind.sizes:
                example = "x".join(str(size or 1) for size in kind.sizes)
                raise GemminiError(f"{kind.text} needs a shape, such as --shape {name}={example}")
            shape = checked(shapes[name], kind.dtype) if name in shapes else kind.shape()
            if not kind.admits(shape):
                raise GemminiError(f"{kind.text} cannot have the shape {shape}")
            with g.labelled(g.Label(name, "Input")):
                arguments[name] = held(g.placeholder(name, shape, kind.dtype), kind)
        except GemminiError as error:
            walk.refuse(entry, f"%{name}: {error}")
    return arguments


class _Walk:
    def __init__(self, symbols: dict[str, Op]) -> None:
        self._symbols, self.storage = symbols, storage.Storage(symbols)
        self.refusals: set[tuple[int, str]] = set()
        self.destinations: set[g.Node] = set()
        self.times: set[g.Node] = set()
        self.printed: list[g.Node] = []
        self.checks: list[g.Node] = []
        self.products: list[g.Node] = []
        self.unsupported: dict[g.Node, tuple[Op, str]] = {}
        """Stand-ins for results such as the indices that torch computes beside each maximum."""
        self._depth = self._count = 0

    def refuse(self, op: Op, reason: object) -> None:
        self.refusals.add((op.line, f"{op.name}: {reason}"))

    def call(self, function: Op, arguments: Sequence[Held | None]) -> list[Held | None]:
        assert function.body
        scope: _Scope = dict(zip(function.body.arguments, arguments, strict=True))
        results: list[Held | None] | None = None
        for op in function.body.ops:
            self._count += 1
            if self._count > MOST_OPERATIONS:
                self.refuse(function, f"its calls come to over {MOST_OPERATIONS:,} operations")
                return []
            made = self._attempt(op, scope)
            for name in op.results:
                if name in scope:
                    self.refuse(op, f"{name} is defined twice")
            scope.update(dict.fromkeys(op.results) | dict(zip(op.results, made, strict=False)))
            if op.name == "func.return" and results is None:
                results = made
        if results is None:
            self.refuse(function, "it does not end in a return")
        return results or []

    def _attempt(self, op: Op, scope: _Scope) -> list[Held | None]:
        """The results, or none if the operation or one that it depends on is refused."""
        has_body = op.name in (*linalg.WITH_BODIES, "tensor.pad") and op.body
        inner = list(op.walk())[1:] if has_body else []
        unknown = [each for each in inner if each.name not in scalars.IN_BODIES]
        for each in [op] if op.name not in _KNOWN else unknown:
            self.refuse(each, "not supported")
        if op.name not in _KNOWN or unknown:
            return []
        own = {name for each in inner for name in each.results}
        own |= set(op.body.arguments) if op.body else set()
        captured = [name for each in inner for name in each.operands if name not in own]
        try:
            if missing := [name for name in (*op.operands, *captured) if name not in scope]:
                raise GemminiError(f"{missing[0]} is not defined")
            operands = [scope[name] for name in op.operands]
            if op.name in ("func.call", "func.return"):
                _check_types(op, operands)
                return operands if op.name == "func.return" else self._call(op, operands)
            known = {name: x for name in (*op.operands, *captured) if (x := scope[name])}
            if len(known) < len({*op.operands, *captured}):
                return []
            _check_types(op, operands)
            place = f"{op.results[0]}, line {op.line}" if op.results else f"line {op.line}"
            with g.labelled(g.Label(place, op.name.partition(".")[2])):
                return _counted(op, [*self._run(op, place, known, captured, scope)])
        except GemminiError as error:
            self.refuse(op, error)
            return []

    def _call(self, op: Op, operands: list[Held | None]) -> list[Held | None]:
        name = str(op.attributes.get("callee"))
        function = self._symbols.get(name)
        if not (function and function.name in FUNCTIONS and function.body and function.body.ops):
            return self._external(op, name.removeprefix("_mlir_ciface_"), operands)
        if len(operands) != len(function.body.arguments):
            raise GemminiError(f"@{name} takes {len(function.body.arguments)} arguments")
        if self._depth == MOST_CALL_DEPTH:
            raise GemminiError(f"calls nest over the limit of {MOST_CALL_DEPTH} deep")
        self._depth += 1
        results = self.call(function, operands)
        self._depth -= 1
        return _counted(op, results) if not self.refusals else results

    def _external(self, op: Op, name: str, operands: list[Held | None]) -> list[Held | None]:
        """A call into MLIR's runner library, to print or to read the time."""
        if name.startswith("print") and not op.results:
            self.printed += (each.read() for each in operands if each)
            return []
        if name not in _TIMERS or op.type.kind != "scalar":
            raise GemminiError(f"@{name} has no body in this file")
        self.times.add(time := g.constant(0, op.type.dtype))
        return _counted(op, [held(time, op.type)])

    def _run(
        self, op: Op, place: str, known: dict[str, Held], outer: list[str], scope: _Scope
    ) -> list[Held]:
        operands = [known[name] for name in op.operands]
        if op.name in scalars.ARITY:
            return [_elementwise(op, operands)]
        if op.name in _PRINTS:
            self.printed += (each.read() for each in operands)
            return []
        if op.name == "cf.assert":
            self.checks += scalars.assertion(op, [each.read() for each in operands])
            return []
        if op.name in storage.OPERATIONS:
            results = storage.OPERATIONS[op.name](self.storage, op, operands, scope)
        else:
            results = self._structured(op, place, operands, {n: known[n].read() for n in outer})
        for each, kind in zip(results, op.types, strict=False):
            if not each.has(kind) or each.read().dtype != kind.dtype:
                raise GemminiError(f"its result is not a {kind.text}")
        return results

    def _structured(
        self, op: Op, place: str, operands: list[Held], outer: dict[str, g.Node]
    ) -> list[Held]:
        nests, checks = linalg.nests(op, [each.read() for each in operands], outer)
        self.checks += checks
        results = []
        for nest, out in zip(nests, operands[-len(nests) :], strict=True):
            self.destinations.add(old := out.read())
            if isinstance(nest, linalg.Unsupported):
                data = g.placeholder("", old.shape, old.dtype)
                self.unsupported[data] = op, nest
            else:
                with g.labelled(g.Label(place, linalg.kind_of(op, nest))):
                    data = linalg.result_of(nest)
            self.products += (each for each in parts(data) if isinstance(each.op, g.Product))
            if out.type.kind == "memref":
                out.write(data)
            else:
                results.append(held(data, out.type))
        return results


def _elementwise(op: Op, operands: list[Held]) -> Held:
    """An operation on whole tensors, or on scalars outside a body."""
    shape = max((each.shape for each in operands), default=(), key=len)
    if any(each.shape not in (shape, ()) or each.type.kind == "memref" for each in operands):
        raise GemminiError("its operands must be tensors of one shape")
    is_test = op.name.startswith("arith.cmp")
    kind = Type("i1", op.type.kind, "i1", op.type.sizes) if is_test else op.type
    return held(g.broadcast(scalars.apply(op, [each.read() for each in operands]), shape), kind)


def _counted(op: Op, results: list[Held | None]) -> list[Held | None]:
    if len(op.results) not in (0, len(results)):
        raise GemminiError(f"it has {len(results)} results, not {len(op.results)}")
    return results


def _check_types(op: Op, operands: Sequence[Held | None]) -> None:
    for name, each, kind in zip(op.operands, operands, op.operand_types, strict=False):
        if each and not each.has(kind):
            raise GemminiError(f"{name} is a {each.type.text}, and is used as a {kind.text}")
