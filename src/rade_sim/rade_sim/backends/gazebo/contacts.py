"""Reading Gazebo's contact sensors from Python, which has no binding for them, through gz-transport's C interface."""

import collections
import ctypes
import threading

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from rade_sim.backends.gazebo.sdf import part_of

DELIVERY_SECONDS = 30
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p)
# Field numbers in gz.msgs: Contacts.contact, Contact.collision1 and collision2, Entity.name.
_CONTACT, _COLLISIONS, _NAME = 2, (2, 3), 3


def _fields(message: bytes, number: int) -> list[bytes]:
    return [field.data for field in UnknownFieldSet(Empty.FromString(message)) if field.field_number == number]


def _parts(contact: bytes) -> tuple[str, str]:
    first, second = (part_of(_fields(_fields(contact, collision)[0], _NAME)[0].decode()) for collision in _COLLISIONS)
    return first, second


class ContactListener:
    """Collects the contact sensors' reports, each with the physics step in which it came."""

    def __init__(self, contacts_topic: str, clock_topic: str) -> None:
        self._library = ctypes.CDLL("libgz-transport13.so.13")
        self._library.gzTransportNodeCreate.restype = ctypes.c_void_p
        self._node = ctypes.c_void_p(self._library.gzTransportNodeCreate(None))
        self._reports: collections.deque[tuple[int, bytes]] = collections.deque()  # each with its step's number
        self._ticks = 0  # of Gazebo's clock, one for each physics step
        self._due = 0  # the tick that `take` waits for
        self._caught_up = threading.Event()
        self._callbacks = {contacts_topic: _Callback(self._on_contacts), clock_topic: _Callback(self._on_clock)}
        for topic, callback in self._callbacks.items():
            if self._library.gzTransportSubscribe(self._node, topic.encode(), callback, None):
                raise ConnectionError(f"cannot subscribe to Gazebo's topic {topic}")

    def _on_contacts(self, data: int, size: int, *_: object) -> None:
        self._reports.append((self._ticks, ctypes.string_at(data, size)))

    def _on_clock(self, *_: object) -> None:
        self._ticks += 1
        if self._ticks >= self._due:
            self._caught_up.set()

    def take(self, steps: int) -> list[tuple[str, str]]:
        """Return, and forget, the parts that touched before physics step number `steps`, the first ones first.

        Messages come on another thread, in order, and each step begins with a tick of the clock. So waiting
        for that tick, and leaving whatever follows it, makes the answer the same however busy the machine is.
        """
        self._due = steps
        self._caught_up.clear()
        while self._ticks < steps:
            if not self._caught_up.wait(DELIVERY_SECONDS):
                raise TimeoutError(f"Gazebo has been silent for {DELIVERY_SECONDS} s")
            self._caught_up.clear()
        messages = []
        while self._reports and self._reports[0][0] < steps:
            messages.append(self._reports.popleft()[1])
        return list(dict.fromkeys(_parts(contact) for message in messages for contact in _fields(message, _CONTACT)))

    def close(self) -> None:
        """End both subscriptions."""
        self._library.gzTransportNodeDestroy(ctypes.byref(self._node))
