"""The numbering and deadlines of the graph's messages, against a publisher that misbehaves."""

import secrets

import numpy as np
import pytest

from arl_common import protocol
from arl_common.ros.conversion import decode, encode, message_type
from arl_common.ros.graph_node import LATCHED, GraphNode, Inbox, Outbox
from rade_sim.task import messages
from rade_sim.task.messages import JointDeltas, Outcome


@pytest.fixture
def wire():
    graph_node, topic = GraphNode("listener"), f"test_{secrets.token_hex(4)}/joint_deltas"
    publisher = graph_node.node.create_publisher(message_type(JointDeltas), topic, LATCHED)
    graph_node.widths = messages.field_widths(0)
    inbox = Inbox(graph_node, JointDeltas, topic, "protagonist")
    yield graph_node, inbox, lambda step, value: publisher.publish(encode(JointDeltas(np.full((1, 7), value)), step))
    graph_node.close()


def test_a_doubled_or_stale_message_is_dropped(wire):
    _, inbox, publish = wire
    for step, value in ((1, 0.1), (1, 0.2), (0, 0.3), (2, 0.4)):
        publish(step, value)
    assert [inbox.receive().deltas[0, 0] for _ in range(2)] == [0.1, 0.4]


def test_a_message_out_of_order_is_an_error(wire):
    _, inbox, publish = wire
    publish(2, 0.1)
    with pytest.raises(ConnectionError, match="the protagonist node sent step 2 where 1 was due"):
        inbox.receive()


def test_silence_names_the_node(wire):
    graph_node, inbox, publish = wire
    publish(1, 0.1)
    inbox.receive()
    graph_node.deadline = 0.2
    with pytest.raises(TimeoutError, match="the protagonist node has been silent"):
        inbox.receive()


def test_a_node_that_never_appears_is_named(wire, monkeypatch):
    monkeypatch.setattr("arl_common.ros.graph_node.START_SECONDS", 0.2)
    with pytest.raises(TimeoutError, match="the monitor node has not appeared"):
        Outbox(wire[0], JointDeltas, f"test_{secrets.token_hex(4)}/joint_deltas", "monitor").connect()


def test_records_and_messages_have_the_same_fields_and_numbers():
    records = {
        name: kind for module in (messages, protocol) for name, kind in vars(module).items() if hasattr(kind, "_fields")
    }
    del records["WorldState"]  # it travels as rows of numbers
    assert len(records) == 7
    for kind in records.values():
        fields = [name for name in message_type(kind).get_fields_and_field_types() if name != "fault"]
        assert fields == ["step", *kind._fields]
    assert all(getattr(message_type(messages.Transitions), outcome.name) == outcome for outcome in Outcome)
    for role in ("PROTAGONIST", "ADVERSARY", "RIVALS"):
        assert getattr(message_type(protocol.EpisodeRequest), role) == getattr(protocol, role)
    assert (message_type(messages.Moves).RESET, message_type(messages.Moves).MOVE) == (messages.RESET, messages.MOVE)
    deltas = np.random.default_rng(0).normal(size=(3, 7))
    np.testing.assert_array_equal(decode(JointDeltas, encode(JointDeltas(deltas), 1), {"deltas": 7}).deltas, deltas)
