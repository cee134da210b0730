"""What accesses to the CLINT and the UARTs do. `ports.py` has the other half."""

import select
from collections import deque
from collections.abc import Iterator
from io import BufferedReader
from typing import BinaryIO, Protocol

from gemmini_sim._native import attach_zeros, items_of
from gemmini_sim._riscv.core.csrs import MIP
from gemmini_sim._riscv.core.interrupts import CYCLES_PER_TICK, SOFTWARE
from gemmini_sim._riscv.core.ports import CLINT, CLINT_BYTES, MTIME
from gemmini_sim._riscv.core.state import FOREVER, Hart


class _Device(Protocol):
    def registers(self) -> Iterator[tuple[int, int, int, bool]]:
        """Each one's address and size, what a load gives, and whether `load` must hear of it."""

    def load(self, address: int) -> None: ...

    def store(self, address: int, value: int) -> None: ...


class _Clint:
    """The timer never fires until mtimecmp has been written."""

    _MSIP, _MTIMECMP = CLINT, CLINT + 0x4000

    def __init__(self, hart: Hart) -> None:
        self._hart, self._mip = hart, items_of(hart.csrs)[MIP]
        self._deadline: int | None = None

    def registers(self) -> Iterator[tuple[int, int, int, bool]]:
        yield MTIME, 8, 0, False
        yield self._MTIMECMP, 8, self._deadline or 0, False
        yield self._MSIP, 8, int(self._mip.value & SOFTWARE != 0), False
        # The registers of other harts read as zero.
        yield CLINT + 8, CLINT_BYTES - 8, 0, False

    def load(self, address: int) -> None:
        pass

    def store(self, address: int, value: int) -> None:
        # The store was made in the cycle before.
        timer, ticks = self._hart.timer, (self._hart.cycle - 1) // CYCLES_PER_TICK
        if address == self._MSIP:
            self._mip.value = self._mip.value & ~SOFTWARE | SOFTWARE * (value & 1)
        elif address == self._MTIMECMP:
            self._deadline = value
        elif address == MTIME:
            timer.offset = value - ticks
        if self._deadline is not None:
            left = max(self._deadline - (ticks + timer.offset) % 2**64, 0)
            timer.fires_at = min((ticks + left) * CYCLES_PER_TICK, FOREVER)


class _Line:
    """The console, as a UART sees it: reading never waits."""

    def __init__(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        self._stdin, self._stdout = stdin, stdout
        self.received: deque[int] = deque()
        self.is_open = True

    def listen(self) -> None:
        """Receive what has arrived, if all before it has been read."""
        if self.received or not self.is_open:
            return
        if not isinstance(self._stdin, BufferedReader):
            self.received += self._stdin.read(1)
        elif select.select([self._stdin], [], [], 0)[0]:
            self.received += self._stdin.read1()
        else:
            return
        self.is_open = bool(self.received)

    def send(self, byte: int) -> None:
        self._stdout.write(bytes([byte & 0xFF]))
        self._stdout.flush()


class _Ns16550:
    """Spike's UART. It sends at once, and its interrupt line leads nowhere."""

    _BASE = 0x1000_0000
    _DATA, _INTERRUPTS, _FIFO, _LINE, _MODEM, _STATUS, _MODEM_STATUS, _SCRATCH = range(8)
    _SHOWS_DIVISOR, _LOOPS_BACK, _HAS_SENT_ALL = 0x80, 0x10, 0x60
    _PATIENCE = 3
    """A program that reads the status this often in a row is waiting for input, not sending."""

    def __init__(self, line: _Line) -> None:
        self._line, self._polls = line, 0
        self._written, self._divisor = [0, 0, 0, 0, 0x08, 0, 0, 0], [12, 0]

    def registers(self) -> Iterator[tuple[int, int, int, bool]]:
        values, received = list(self._written), self._line.received
        enabled = values[self._INTERRUPTS]
        cause = 4 if enabled & 1 and received else 2 if enabled & 2 else 1
        values[self._DATA], values[self._FIFO] = received[0] if received else 0, 0xC0 | cause
        values[self._STATUS], values[self._MODEM_STATUS] = self._HAS_SENT_ALL | bool(received), 0xB0
        if values[self._LINE] & self._SHOWS_DIVISOR:
            values[:2] = self._divisor
        for number, value in enumerate(values):
            is_heard = number == self._DATA or (number == self._STATUS and self._line.is_open)
            yield self._BASE + number, 1, value, is_heard

    def load(self, address: int) -> None:
        self._polls += 1
        is_data = address == self._BASE and not self._written[self._LINE] & self._SHOWS_DIVISOR
        if is_data and self._line.received:
            self._line.received.popleft()
        self._listen()

    def store(self, address: int, value: int) -> None:
        number, self._polls = address - self._BASE, 0
        if number < 2 and self._written[self._LINE] & self._SHOWS_DIVISOR:
            self._divisor[number] = value
        elif number != self._DATA:
            self._written[number] = value & 0x0F if number == self._INTERRUPTS else value
        elif self._written[self._MODEM] & self._LOOPS_BACK:
            self._line.received.append(value)
        else:
            self._line.send(value)

    def _listen(self) -> None:
        """Leave stdin alone for a program that only prints."""
        wants_input = self._written[self._FIFO] & 1 or self._polls >= self._PATIENCE
        if wants_input and not self._written[self._MODEM] & self._LOOPS_BACK:
            self._line.listen()


class _SifiveUart:
    """Chipyard's UART. It too sends at once."""

    _SEND, _RECEIVE, _SEND_CONTROL, _RECEIVE_CONTROL, _ENABLED, _PENDING, _DIVISOR = range(
        0x1002_0000, 0x1002_001C, 4
    )
    _EMPTY = 1 << 31

    def __init__(self, line: _Line) -> None:
        self._line = line
        settings = self._SEND_CONTROL, self._RECEIVE_CONTROL, self._ENABLED, self._DIVISOR
        self._written = dict.fromkeys(settings, 0)

    def registers(self) -> Iterator[tuple[int, int, int, bool]]:
        received = self._line.received
        yield self._SEND, 4, 0, False
        yield self._RECEIVE, 4, received[0] if received else self._EMPTY, True
        yield (
            self._PENDING,
            4,
            2 * bool(received) | (self._written[self._SEND_CONTROL] >> 16 > 0),
            True,
        )
        for address, value in self._written.items():
            yield address, 4, value, False

    def load(self, address: int) -> None:
        if address == self._RECEIVE and self._line.received:
            self._line.received.popleft()
        self._line.listen()

    def store(self, address: int, value: int) -> None:
        if address == self._SEND:
            self._line.send(value)
        elif address in self._written:
            self._written[address] = value


class Devices:
    """Gives a hart its ports, and serves each access that stops it."""

    def __init__(self, hart: Hart, stdin: BinaryIO, stdout: BinaryIO) -> None:
        line = _Line(stdin, stdout)
        devices: list[_Device] = [_Clint(hart), _Ns16550(line), _SifiveUart(line)]
        self._hart = hart
        self._owners = [device for device in devices for _ in device.registers()]
        self._ports = attach_zeros(hart.ports, len(self._owners))
        for device in devices:
            self._show(device)

    def serve(self) -> None:
        index = self._hart.accessed_port
        device, port = self._owners[index], self._ports[index]
        if self._hart.stored_to_port:
            device.store(port.address, port.value % 2**64)
        else:
            device.load(port.address)
        self._show(device)

    def _show(self, device: _Device) -> None:
        for index, register in enumerate(device.registers(), self._owners.index(device)):
            port = self._ports[index]
            port.address, port.size, port.value, port.stops_at_load = register
