"""Control flow and index arithmetic as LLVM IR. A subclass writes the other statements.

The IR is written as text: llvmlite's builder would take longer than LLVM takes to compile it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from gemmini_compiler._ir import expressions as x
from gemmini_compiler._ir import statements as s
from gemmini_compiler._ir.dtypes import INDEX

_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "//": "udiv", "%": "urem"}


def word(value: int) -> str:
    """A constant with the low 64 bits of `value`."""
    return str((value + (1 << 63)) % (1 << 64) - (1 << 63))


class Emitter(ABC):
    """Writes one function's body. A value is the text of an operand."""

    WHILE_HINT = ""

    def __init__(self) -> None:
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self._label = "entry"
        self._registers: dict[x.Var, str] = {}
        self.bound: dict[x.Var | x.Buffer, str] = {}
        """Loop counters, and buffers' addresses."""
        self.pointers: dict[x.Buffer, str] = {}
        """Where the code itself can read each buffer."""
        self._known: dict[int, tuple[x.Expr, str]] = {}
        """The current statement's computed expressions, by id. LLVM finds other common ones."""

    @abstractmethod
    def statement(self, statement: s.Stmt) -> None:
        """Write a statement that is not control flow."""

    def definition(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "entry:", *self._slots, *self._lines, "}\n"])

    def write(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        self._names += 1
        self._lines.append(f"  %v{self._names} = {instruction}")
        return f"%v{self._names}"

    def stack(self, size: int) -> str:
        """A pointer to `size` bytes of stack, which last as long as the function."""
        name = f"%slot{len(self._slots)}"
        self._slots.append(f"  {name} = alloca [{size} x i8], align 8")
        return name

    def slot(self, first: int = 0) -> str:
        """A pointer to a word on the stack."""
        name = self.stack(8)
        self._slots.append(f"  store i64 {first}, ptr {name}")
        return name

    def labels(self, *kinds: str) -> list[str]:
        self._names += 1
        return [f"{kind}{self._names}" for kind in kinds]

    def start(self, label: str) -> None:
        self._label = label
        self._lines.append(f"{label}:")

    def branch(self, test: str, taken: str, otherwise: str, hint: str = "") -> None:
        self.write(f"br i1 {test}, label %{taken}, label %{otherwise}{hint}")

    def block(self, block: s.Block) -> None:
        for statement in block:
            self._known = {}
            match statement:
                case s.For():
                    self._for(statement)
                case s.While():
                    self._while(statement)
                case s.If():
                    self._if(statement)
                case s.Assign(register):
                    value = self.assigned(statement)
                    self.write(f"store i64 {value}, ptr {self._register(register)}")
                case _:
                    self.statement(statement)

    def assigned(self, statement: s.Assign) -> str:
        return self.value(statement.value)

    def _register(self, register: x.Var) -> str:
        if register not in self._registers:
            self._registers[register] = self.slot()
        return self._registers[register]

    def _for(self, loop: s.For) -> None:
        extent, before = self.value(loop.extent), self._label
        top, latch, done = self.labels("for", "next", "done")
        self.write(f"br label %{top}")
        self.start(top)
        counter = self.bound[loop.var] = self.let(f"phi i64 [0, %{before}], [%{top}.i, %{latch}]")
        self.block(loop.body)
        self.write(f"br label %{latch}")
        self.start(latch)
        self.write(f"%{top}.i = add nuw nsw i64 {counter}, 1")
        self.branch(self.let(f"icmp slt i64 %{top}.i, {extent}"), top, done)
        self.start(done)

    def _while(self, loop: s.While) -> None:
        top, body, done = self.labels("while", "do", "done")
        self.write(f"br label %{top}")
        self.start(top)
        self.branch(self.test(loop.condition), body, done, self.WHILE_HINT)
        self._arm(body, lambda: self.block(loop.body), top)
        self.start(done)

    def _if(self, branch: s.If) -> None:
        then, otherwise, done = self.labels("then", "else", "done")
        self.branch(self.test(branch.condition), then, otherwise if branch.otherwise else done)
        self._arm(then, lambda: self.block(branch.body), done)
        if branch.otherwise:
            self._arm(otherwise, lambda: self.block(branch.otherwise), done)
        self.start(done)

    def _arm(self, label: str, fill: Callable[[], str | None], after: str) -> str:
        """Write a conditional block. Returns its value and last label, as an operand of a phi."""
        outside = dict(self._known)
        self.start(label)
        value = fill()
        self.write(f"br label %{after}")
        self._known = outside
        return f"[{value}, %{self._label}]"

    def choose(self, choice: x.Select, kind: str) -> str:
        """A select that evaluates only the chosen side."""
        then, otherwise, done = self.labels("then", "else", "done")
        self.branch(self.test(choice.condition), then, otherwise)
        first = self._arm(then, lambda: self.value(choice.chosen), done)
        second = self._arm(otherwise, lambda: self.value(choice.otherwise), done)
        self.start(done)
        return self.let(f"phi {kind} {first}, {second}")

    def test(self, condition: x.Expr) -> str:
        if isinstance(condition, x.Binary) and (condition.op, condition.left.dtype) == ("<", INDEX):
            a, b = self.value(condition.left), self.value(condition.right)
            return self.let(f"icmp slt i64 {a}, {b}")
        return self.let(f"icmp ne i64 {self.value(condition)}, 0")

    def value(self, expression: x.Expr) -> str:
        if isinstance(expression, x.Const):
            return word(expression.value)
        if id(expression) not in self._known:
            value = self.compute(expression)
            self._known[id(expression)] = expression, value
        return self._known[id(expression)][1]

    def compute(self, index: x.Expr) -> str:
        match index:
            case x.Register():
                return self.let(f"load i64, ptr {self._register(index)}")
            case x.Var():
                return self.bound[index]
            case x.Address(buffer):
                return self.bound[buffer]
            case x.Bits(table, position):
                pointer, at = self.pointers[table], self.value(position)
                element = self.let(f"getelementptr i32, ptr {pointer}, i64 {at}")
                return self.let(f"zext i32 {self.let(f'load i32, ptr {element}')} to i64")
            case x.Affine(terms, offset):
                total = None
                for term, weight in terms:
                    part = self.value(term)
                    part = part if weight == 1 else self.let(f"mul i64 {part}, {word(weight)}")
                    total = part if total is None else self.let(f"add i64 {total}, {part}")
                return self.let(f"add i64 {total}, {word(offset)}") if offset else str(total)
            case x.Binary(op, left, right):
                a, b = self.value(left), self.value(right)
                if op in _ARITHMETIC:
                    return self.let(f"{_ARITHMETIC[op]} i64 {a}, {b}")
                below = self.let(f"icmp {'sle' if op == '<=' else 'slt'} i64 {a}, {b}")
                return self.ordered(op, below, "i64", a, b)
            case x.Select():
                return self.choose(index, "i64")
        raise TypeError(index)

    def ordered(self, op: str, below: str, kind: str, a: str, b: str) -> str:
        """A comparison, minimum or maximum, given whether `a` is below `b`."""
        if op in ("<", "<="):
            return self.let(f"zext i1 {below} to i64")
        a, b = (a, b) if op == "min" else (b, a)
        return self.let(f"select i1 {below}, {kind} {a}, {kind} {b}")
