"""The loop IR as text."""

from collections.abc import Iterator

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s

_SUM, _PRODUCT, _ATOM = 1, 2, 3
_PRECEDENCE = {"<": 0, "+": _SUM, "-": _SUM, "*": _PRODUCT, "//": _PRODUCT, "%": _PRODUCT}


def show(expr: x.Expr) -> str:
    return Printer().expr(expr)


class Printer:
    """Gives each variable and buffer that it meets a name of its own."""

    def __init__(self) -> None:
        self._names: dict[x.Var | x.Buffer, str] = {}

    def name(self, thing: x.Var | x.Buffer) -> str:
        if thing not in self._names:
            name, count = thing.name, 1
            while name in self._names.values():
                count += 1
                name = f"{thing.name}_{count}"
            self._names[thing] = name
        return self._names[thing]

    def function(self, function: s.Function) -> str:
        lines = [f"def {function.name}({', '.join(map(self._declare, function.parameters))}):"]
        lines += [f"  workspace {self._declare(buffer)}" for buffer in function.workspace]
        return "\n".join([*lines, *self._block(function.body)])

    def expr(self, expr: x.Expr, context: int = 0) -> str:
        text, precedence = self._expr(expr)
        return f"({text})" if precedence < context else text

    def _expr(self, expr: x.Expr) -> tuple[str, int]:
        match expr:
            case x.Const(value):
                return _number(value), _ATOM
            case x.Var():
                return self.name(expr), _ATOM
            case x.Address(buffer):
                return f"&{self.name(buffer)}", _ATOM
            case x.Affine():
                return self._affine(expr), _SUM
            case x.Binary(op, left, right) if op in _PRECEDENCE:
                level = _PRECEDENCE[op]
                return f"{self.expr(left, level)} {op} {self.expr(right, level + 1)}", level
            case x.Binary(op, left, right):
                return f"{op}({self.expr(left)}, {self.expr(right)})", _ATOM
            case x.Cast(value, dtype):
                return f"{dtype}({self.expr(value)})", _ATOM
            case x.Requantize(value, scale):
                return f"requantize({self.expr(value)}, {scale!r})", _ATOM
            case x.Load(buffer, indices):
                return f"{self.name(buffer)}[{', '.join(map(self.expr, indices))}]", _ATOM
            case x.Reduce(value, axes):
                return f"sum({self.expr(value)}, {', '.join(map(self.name, axes))})", _ATOM
        raise TypeError(expr)

    def _affine(self, expr: x.Affine) -> str:
        parts = []
        for term, weight in expr.terms:
            if abs(weight) == 1:
                parts.append((weight < 0, self.expr(term, _PRODUCT)))
            else:
                parts.append((weight < 0, f"{_number(abs(weight))}*{self.expr(term, _ATOM)}"))
        if expr.offset:
            parts.append((expr.offset < 0, _number(abs(expr.offset))))
        parts.sort(key=lambda part: part[0])
        text = " ".join(f"{'-' if negative else '+'} {part}" for negative, part in parts)
        return text.removeprefix("+ ")

    def _declare(self, buffer: x.Buffer) -> str:
        return f"{self.name(buffer)}: {buffer.dtype}[{', '.join(map(str, buffer.shape))}]"

    def _tile(self, tile: s.Tile) -> str:
        parts = []
        for start, down, across in zip(tile.origin, tile.rows.step, tile.columns.step, strict=True):
            text = self.expr(start)
            for step, count in ((down, tile.rows.count), (across, tile.columns.count)):
                if step:
                    text += f" +: {self.expr(count)}" + (f" by {step}" if step != 1 else "")
            parts.append(text)
        return f"{self.name(tile.buffer)}[{', '.join(parts)}]"

    def _block(self, block: s.Block) -> Iterator[str]:
        return (f"  {line}" for statement in block for line in self._statement(statement))

    def _statement(self, statement: s.Stmt) -> Iterator[str]:
        match statement:
            case s.For(var, extent, body, prologue, epilogue, tensorize):
                notes = [f" prologue {name}" for name in prologue]
                notes += [f" epilogue {name}" for name in epilogue]
                notes += [f" tensorize {tensorize}"] if tensorize else []
                yield f"for {self.name(var)} in range({self.expr(extent)}){''.join(notes)}:"
                yield from self._block(body)
            case s.If(condition, body, otherwise):
                yield f"if {self.expr(condition)}:"
                yield from self._block(body)
                if otherwise:
                    yield "else:"
                    yield from self._block(otherwise)
            case s.Allocate(buffer, body, copy, _, _, layout, row):
                text = f"with {self._declare(buffer)} in {buffer.scope}"
                text += "" if copy is None else f" copies {copy.extent}"
                text += f" blocks {layout.block_rows}x{layout.block_columns}" if layout else ""
                yield text + (f" at {self.expr(row)}:" if row is not None else ":")
                yield from self._block(body)
            case s.Store(buffer, indices, value, adds):
                sign = "=" if adds == x.ZERO else "+="
                unless = "" if isinstance(adds, x.Const) else f" if {self.expr(adds)} else ="
                yield f"{self.expr(x.Load(buffer, indices))} {sign} {self.expr(value)}{unless}"
            case s.Invoke(name, tiles, options):
                named = (f"{k}={self.expr(v) if isinstance(v, x.Expr) else v}" for k, v in options)
                yield f"{name}({', '.join([*map(self._tile, tiles), *named])})"
            case s.Call(name):
                yield f"call {name}()"
            case s.Command(funct, rs1, rs2):
                yield f"command {funct.name.lower()}({self.expr(rs1)}, {self.expr(rs2)})"
            case _:
                raise TypeError(statement)


def _number(value: int) -> str:
    return hex(value) if value >= 1 << 28 else str(value)
