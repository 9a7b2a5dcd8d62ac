import subprocess
import sys
from pathlib import Path


def test_no_decoder_fails_or_runs_away_on_damaged_input():
    command = sys.executable, "-m", "faults.fuzzing", "--cases", "4000", "--seed", "0"
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    accepted = dict(line.split() for line in done.stdout.splitlines())
    assert len(accepted) == 8
    assert min(map(int, accepted.values())) > 0  # so the cases get past the first check
