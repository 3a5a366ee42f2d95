"""The operator's commands, against arms that answer only when the test lets them."""

import contextlib
import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from arl_common.errors import InputError
from iiwa_bringup.arm import operator_commands
from iiwa_bringup.arm.operator import MOVING, WAITING, Operator


@pytest.fixture
def arm(tmp_path, monkeypatch):
    monkeypatch.setattr(operator_commands, "ARMS", tmp_path)
    monkeypatch.setattr(operator_commands, "os", type("Pids", (), {"getpid": itertools.count().__next__}))
    with contextlib.ExitStack() as resources:

        def waiting(namespace):
            (operator := Operator(attended=True)).show(WAITING, "confirm to move")
            return operator, operator_commands.open_server(operator, namespace, resources)

        yield waiting


def test_stop_reaches_an_arm_while_another_is_silent(arm, until, monkeypatch):
    monkeypatch.setattr(operator_commands, "REPLY_SECONDS", 600)
    (_, answer_late), (second, answer) = arm("/silent"), arm("/second")
    with ThreadPoolExecutor() as pool:
        said = pool.submit(operator_commands.send, "stop", None)
        until(lambda: answer() or second.take_stop())
        assert not said.done()
        answer_late()
    assert said.result() == 0


@pytest.mark.parametrize("command", ["confirm", "stop"])
def test_a_command_that_was_given_up_on_still_stops_but_never_confirms(arm, monkeypatch, capsys, command):
    monkeypatch.setattr(operator_commands, "REPLY_SECONDS", 0.01)
    operator, answer = arm("/late")
    assert operator_commands.send(command, "late") == 1
    assert "/late: the arm node has not answered" in capsys.readouterr().err
    answer()
    assert (operator._confirmed, bool(operator.take_stop())) == (False, command == "stop")


def test_confirm_needs_one_arm(arm):
    with pytest.raises(InputError, match="you have no arm running here"):
        operator_commands.send("confirm", None)
    arm("/a"), arm("/b")
    with pytest.raises(InputError, match="name one of /a, /b"):
        operator_commands.send("confirm", None)


def test_a_confirmation_answers_no_later_question_and_a_stop_behind_it_cancels_it(arm, monkeypatch, capsys):
    operator, answer = arm("/a")
    receive = operator_commands._receive_reply

    def send(command, meanwhile):
        monkeypatch.setattr(
            operator_commands, "_receive_reply", lambda *given: (meanwhile(), answer(), receive(*given))[-1]
        )
        return operator_commands.send(command, None)

    assert send("confirm", lambda: operator.show(WAITING, "confirm to open the fingers")) == 1
    assert "said too early" in capsys.readouterr().err
    assert not operator._confirmed
    assert send("confirm", lambda: send("stop", bool)) == 0
    assert (operator._confirmed, operator.take_stop()) == (False, "stopped by the operator")


@pytest.mark.parametrize(
    ("command", "age", "heeded"), [("confirm", 5, False), ("resume", 5, False), ("stop", 60, True)]
)
def test_a_command_sent_before_the_question_or_the_pause_only_ever_halts(command, age, heeded):
    fingers = []
    operator = Operator(attended=True, stop_gripper=lambda: fingers.append("halted"))
    operator.show(WAITING if command == "confirm" else MOVING)
    if command == "resume":
        operator.receive("pause", time.monotonic())
    assert operator.receive(command, time.monotonic() - age)[0] == heeded
    assert fingers == (["halted"] if command == "stop" else [])
    assert operator.receive(command, time.monotonic())[0]


def test_the_commands_import_no_large_library():
    """Each would delay a stop by the time that it takes to load."""
    script = "import sys, iiwa_bringup.arm.operator_commands; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "iiwa_bringup.arm.operator" in loaded
    assert not {"numpy", "pydantic", "gymnasium", "torch", "rclpy"} & set(loaded)
