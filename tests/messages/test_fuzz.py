"""No damage to a message gives a traceback, a hang or a need for much memory."""

import re
import subprocess
import sys

import pytest

from tests.messages.fuzz import SAMPLES
from tests.paths import ROOT

ROUNDS = 400


@pytest.mark.slow
def test_each_damaged_message_is_read_or_refused():
    words = [sys.executable, "-m", "tests.messages.fuzz", "--rounds", str(ROUNDS)]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
    read, refused = map(int, re.findall(r"\d+", done.stdout))
    assert read + refused == ROUNDS * len(SAMPLES)
    assert min(read, refused) > ROUNDS
