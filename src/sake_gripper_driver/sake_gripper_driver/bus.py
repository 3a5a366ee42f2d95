"""The serial line to a Dynamixel servo, through ROBOTIS's SDK."""

import contextlib
import fcntl
import os
import select
import termios
from collections.abc import Iterator
from typing import Any

from dynamixel_sdk import COMM_SUCCESS, PacketHandler, PortHandler

TRIES = 3
# Protocol and baud rate: as SAKE delivers it, as SAKE's newer driver wants it, and the two mixtures.
_LINES = ((1, 57_600), (2, 1_000_000), (2, 57_600), (1, 1_000_000))
_MX64 = {1: 310, 2: 311}  # its model number under each protocol
_REFUSALS = {1: 0b1011000, 2: 0b1111111}  # the bits of a reply's error byte that mean "not done"
_GARBLED = {1: 0b0010000, 2: 3}  # the refusal that says that the request's checksum was wrong


class _Port(PortHandler):  # type: ignore[misc]
    """The SDK's port, but it sleeps while it waits for a reply, and waits long enough for a busy computer."""

    def __init__(self, device: str, seconds: float) -> None:
        super().__init__(device)
        self._seconds = seconds

    def setPacketTimeout(self, packet_length: int) -> None:  # noqa: N802 (the SDK's name)
        self.setPacketTimeoutMillis(1000 * self._seconds)

    def readPort(self, length: int) -> Any:  # noqa: N802
        select.select([self.ser], [], [], self._seconds)
        return super().readPort(length)


class Bus:
    """An MX-64 that has said which protocol it speaks. The two protocols' registers clash, so that comes first.

    Whatever goes wrong on the line is a `ConnectionError`.
    """

    def __init__(self, device: str, servo_id: int, reply_seconds: float) -> None:
        self._device = device
        self._id = servo_id
        self._port = _Port(device, reply_seconds)
        self._lock: int | None = None  # a descriptor of the device, which keeps other programs from it
        try:
            with self._line_errors():
                self.protocol = self._identify()
        except BaseException:
            self.close()
            raise

    def _identify(self) -> int:
        """Lock and open the port, and return the protocol in which the servo answers."""
        # Before the SDK opens the port, which would change the baud rate under whoever has it.
        self._lock = os.open(self._device, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._port.openPort()
        for protocol, baud in _LINES:
            self._port.ser.baudrate = baud
            self._packets = PacketHandler(float(protocol))
            model, result, _ = self._packets.ping(self._port, self._id)
            if result == COMM_SUCCESS:
                if model != _MX64[protocol]:
                    raise OSError(f"servo {self._id} is model {model}, not the EZGripper's MX-64")
                return protocol
        raise OSError(f"no servo with the id {self._id} answers; check its power, its cable and its id")

    @contextlib.contextmanager
    def _line_errors(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise ConnectionError(f"{self._device}: another program is using it") from None
        except (OSError, termios.error) as error:
            hint = "; join the group dialout" if "Permission denied" in str(error) else ""
            raise ConnectionError(f"{self._device}: {error}{hint}") from None

    def _exchange(self, request: Any, *arguments: Any) -> Any:
        """Make one of the SDK's requests, up to TRIES times. Return its data, if any, and the error byte."""
        with self._line_errors():
            for _ in range(TRIES):
                *data, result, error = request(self._port, self._id, *arguments)
                refusal = error & _REFUSALS[self.protocol]
                if result != COMM_SUCCESS or refusal == _GARBLED[self.protocol]:
                    continue
                if refusal:
                    raise OSError(f"the servo refused a command: {self._packets.getRxPacketError(refusal)}")
                return *data, error
            raise OSError("the servo does not answer, or the line garbles what is sent")

    def read(self, length: int) -> tuple[bytes, int]:
        """Return the first `length` bytes of the registers, and the reply's error byte."""
        data, error = self._exchange(self._packets.readTxRx, 0, length)
        if len(data) != length:
            raise ConnectionError(f"{self._device}: the servo answered out of turn")
        return bytes(data), error

    def write(self, address: int, size: int, value: int) -> None:
        """Set a register of `size` bytes."""
        self._exchange(self._packets.writeTxRx, address, size, list(value.to_bytes(size, "little", signed=value < 0)))

    def reboot(self) -> None:
        """Restart the servo. Only protocol 2.0 can."""
        self._exchange(self._packets.reboot)

    def close(self) -> None:
        """Let go of the port. The servo goes on as it was."""
        if self._port.is_open:
            self._port.closePort()
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None
