"""The peak resident memory of a command."""

import subprocess
import sys

# A child's peak starts at its parent's size, so the parent is a fresh, small interpreter.
PARENT = """
import os, sys
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def peak_bytes(*command: object) -> int:
    return int(subprocess.check_output([sys.executable, "-S", "-c", PARENT, *map(str, command)]))
