import subprocess
import sys

from trainshed_deploy.stack.ports import choose_ports

OTHER_STACK = "from trainshed_deploy.stack.ports import *; print(choose_ports({{'api': {}}}, '127.0.0.1')['api'])"


def test_a_port_that_a_starting_stack_chose_is_not_given_to_another():
    ours = choose_ports({"api": None}, "127.0.0.1")
    assert choose_ports(ours, "127.0.0.1") == ours
    theirs = subprocess.check_output([sys.executable, "-c", OTHER_STACK.format(ours["api"])])
    assert int(theirs) != ours["api"]
