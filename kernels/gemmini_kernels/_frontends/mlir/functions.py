"""Follow a file's entry function, operation by operation, and add what it does to a network."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path

from gemmini_compiler._ir import Expr, is_float
from gemmini_kernels._frontends.mlir import contractions, linalg, nests, scalars, storage
from gemmini_kernels._frontends.mlir.parser import FUNCTIONS, MOST_OPERATIONS
from gemmini_kernels._frontends.mlir.storage import Cell, Held
from gemmini_kernels._frontends.mlir.syntax import Op, Type, checked
from gemmini_kernels._frontends.mlir.tensors import Data, Read, copied, on_host
from gemmini_kernels._graph.network import Network, Value, new_value
from gemmini_kernels._operators.arguments import Shape
from gemmini_sim import GemminiError

MOST_CALL_DEPTH = 16
_MOST_LISTED = 100
_DECLARATIONS = "memref.global", "ml_program.global", "util.global"
"""They do nothing until something uses them. torch-mlir declares a seed in every module."""
_KNOWN = {*linalg.NAMES, *storage.OPERATIONS, *scalars.ARITY, "func.call", "func.return"}
_Scope = MutableMapping[str, Held | None]
"""None stands for the result of an operation that was refused."""


def translate(top: list[Op], path: Path, shapes: dict[str, Shape]) -> Network:
    """The entry function as a network. One error lists every refused operation, with its line."""
    symbols: dict[str, Op] = {}
    for op in _members(top):
        if (name := op.attributes.get("sym_name")) and symbols.setdefault(str(name), op) is not op:
            raise GemminiError(f"{path}:{op.line}: @{name} is defined twice")
    entry = _entry(symbols, path)
    walk = _Walk(Network(path.stem), symbols)
    for op in _members(top):
        if op.name not in (*FUNCTIONS, *_DECLARATIONS) and not op.name.startswith("transform."):
            walk.refuse(op, "not supported outside a function")
    arguments = _arguments(entry, shapes, walk)
    given = {name: held.cell.data for name, held in arguments.items() if held}
    results = walk.call(entry, list(arguments.values()))
    if walk.refusals:
        lines = [f"  line {n}: {text}" for n, text in sorted(walk.refusals)]
        more = [f"  and {len(lines) - _MOST_LISTED:,} more"] * (len(lines) > _MOST_LISTED)
        raise GemminiError("\n".join([f"{path} cannot be compiled:", *lines[:_MOST_LISTED], *more]))

    outputs = {f"result{n}": held for n, held in enumerate(results) if held}
    for name, held in arguments.items():
        if held and held.cell.data is not given[name]:
            walk.destinations.add(given[name])
            outputs |= {} if held in outputs.values() else {f"{name}_out": held}
    if not outputs:
        raise GemminiError(f"{path}: the function returns nothing, and writes to no argument")
    _finish(walk, outputs, given)
    return walk.network


def _members(ops: list[Op]) -> Iterator[Op]:
    for op in ops:
        if op.name != "builtin.module":
            yield op
        elif op.body:
            yield from _members(op.body.ops)


def _entry(symbols: dict[str, Op], path: Path) -> Op:
    functions = {
        n: op for n, op in symbols.items() if op.name in FUNCTIONS and op.body and op.body.ops
    }
    called = {str(op.attributes.get("callee")) for f in functions.values() for op in f.walk()}
    roots = [name for name in functions if name not in called] or list(functions)
    public = [n for n in roots if functions[n].attributes.get("sym_visibility") != "private"]
    names = ["main"] if "main" in functions else public or roots
    if not names:
        raise GemminiError(f"{path} has no func.func with a body")
    if len(names) > 1:
        listed = ", ".join(f"@{name}" for name in names[:10])
        raise GemminiError(f"{path} has several functions ({listed}); name the one to run @main")
    return functions[names[0]]


def _arguments(entry: Op, shapes: dict[str, Shape], walk: _Walk) -> dict[str, Held | None]:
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
    arguments: dict[str, Held | None] = dict.fromkeys(kinds)
    for name, kind in kinds.items():
        try:
            if name not in shapes and None in kind.sizes:
                example = "x".join(str(size or 1) for size in kind.sizes)
                raise GemminiError(f"{kind.text} needs a shape, such as --shape {name}={example}")
            shape = checked(shapes[name], kind.dtype) if name in shapes else kind.shape()
            if not kind.admits(shape):
                raise GemminiError(f"{kind.text} cannot have the shape {shape}")
            arguments[name] = Held(Cell(new_value(name, shape, kind.dtype)), shape, kind)
        except GemminiError as error:
            walk.refuse(entry, f"%{name}: {error}")
    return arguments


def _finish(walk: _Walk, outputs: dict[str, Held], given: dict[str, Data]) -> None:
    """Give each output memory of its own. An argument that is only written is not an input."""
    network = walk.network
    steps = [step for layer in network.layers for step in layer.steps]
    free = {step.result.memory for step in steps}
    for name, held in outputs.items():
        network.layer(name, "copy")
        data = held.read(network)
        if not (isinstance(data, Value) and (network.layers[-1].steps or data.memory in free)):
            data = copied(network, data)
        free.discard(data.memory)
        network.output(name, data)
        walk.drop_empty_layer()
    read = {v.memory for layer in network.layers for step in layer.steps for v in step.operands}
    for name, value in given.items():
        if isinstance(value, Value) and (value.memory in read or value not in walk.destinations):
            network.inputs[name] = value


class _Walk:
    def __init__(self, network: Network, symbols: dict[str, Op]) -> None:
        self.network, self._symbols = network, symbols
        self.refusals: set[tuple[int, str]] = set()
        self.destinations: set[Data] = set()
        self._storage = storage.Storage(network, symbols)
        self._depth = self._count = 0

    def refuse(self, op: Op, reason: object) -> None:
        self.refusals.add((op.line, f"{op.name}: {reason}"))

    def drop_empty_layer(self) -> None:
        if self.network.layers and not self.network.layers[-1].steps:
            self.network.layers.pop()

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
            known = {name: held for name in (*op.operands, *captured) if (held := scope[name])}
            if len(known) < len({*op.operands, *captured}):
                return []
            _check_types(op, operands)
            return _counted(op, [*self._run(op, known, captured, scope)])
        except GemminiError as error:
            self.refuse(op, error)
            return []

    def _call(self, op: Op, operands: list[Held | None]) -> list[Held | None]:
        name = str(op.attributes.get("callee"))
        function = self._symbols.get(name)
        if not (function and function.name in FUNCTIONS and function.body and function.body.ops):
            raise GemminiError(f"@{name} has no body in this file")
        if len(operands) != len(function.body.arguments):
            raise GemminiError(f"@{name} takes {len(function.body.arguments)} arguments")
        if self._depth == MOST_CALL_DEPTH:
            raise GemminiError(f"calls nest over the limit of {MOST_CALL_DEPTH} deep")
        self._depth += 1
        results = self.call(function, operands)
        self._depth -= 1
        return _counted(op, results) if not self.refusals else results

    def _run(self, op: Op, known: dict[str, Held], outer: list[str], scope: _Scope) -> list[Held]:
        label = f"{op.results[0]}, line {op.line}" if op.results else f"line {op.line}"
        self.network.layer(label, op.name.partition(".")[2])
        operands = [known[name] for name in op.operands]
        if op.name in storage.OPERATIONS:
            results = storage.OPERATIONS[op.name](self._storage, op, operands, scope)
        elif op.name in scalars.ARITY:
            results = [self._elementwise(op, operands)]
        else:
            results = self._structured(op, operands, {name: known[name] for name in outer})
        self.drop_empty_layer()
        for held, kind in zip(results, op.types, strict=False):
            if op.name not in scalars.ARITY and not held.has(kind):
                raise GemminiError(f"its result is not a {kind.text}")
        return results

    def _elementwise(self, op: Op, operands: list[Held]) -> Held:
        """An arith or math operation on whole tensors, or on scalars outside a body."""
        shape = max((each.shape for each in operands), default=(), key=len)
        if any(each.shape not in (shape, ()) or each.type.kind == "memref" for each in operands):
            raise GemminiError("its operands must be tensors of one shape")
        given = [(each.read(self.network), each.type) for each in operands]

        def element(read: Read, at: Sequence[Expr]) -> Expr:
            elements = [scalars.loaded(read(d, at[: len(d.shape)]), kind) for d, kind in given]
            return scalars.stored(scalars.apply(op, elements))

        result = on_host(self.network, shape, element)
        is_test = op.name.startswith("arith.cmp")
        kind = Type("i1", op.type.kind, "i1", op.type.sizes) if is_test else op.type
        return Held(Cell(result), shape, kind)

    def _structured(self, op: Op, operands: list[Held], captured: dict[str, Held]) -> list[Held]:
        if shaped := [name for name, held in captured.items() if held.type.kind != "scalar"]:
            raise GemminiError(f"its body uses {shaped[0]}, which is not a scalar")
        outer = {name: (held.cell.data, held.type) for name, held in captured.items()}
        found = linalg.nests(op, [each.read(self.network) for each in operands], outer)
        results = []
        for nest, out in zip(found, operands[-len(found) :], strict=True):
            nests.check(nest)
            self.destinations.add(out.cell.data)
            data = self._compute(nest)
            if out.type.kind == "memref":
                out.cell.data = data
            else:
                results.append(Held(Cell(data), out.shape, out.type))
        return results

    def _compute(self, nest: nests.Nest) -> Data:
        if view := nests.as_view(nest):
            return view
        if contraction := contractions.recognise(nest):
            return contractions.run(self.network, contraction)
        if nests.multiplies(nest):
            kind = "float" if is_float(nest.out.data.dtype) else "integer"
            self.network.note(
                f"the host computes some {kind} contractions: the accelerator takes only "
                "matmuls and convolutions of signed i8"
            )
        return nests.run_on_host(self.network, nest)


def _counted(op: Op, results: list[Held | None]) -> list[Held | None]:
    if len(op.results) not in (0, len(results)):
        raise GemminiError(f"it has {len(results)} results, not {len(op.results)}")
    return results


def _check_types(op: Op, operands: Sequence[Held | None]) -> None:
    for name, held, kind in zip(op.operands, operands, op.operand_types, strict=False):
        if held and not held.has(kind):
            raise GemminiError(f"{name} is a {held.type.text}, and is used as a {kind.text}")
