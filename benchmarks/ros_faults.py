"""Map with real nodes through each fault, and check that nothing was lost."""

import argparse
import sys
from pathlib import Path

from common import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "test"))
from faults.mission import Faults, run_mission

CASES = {
    "None": Faults(),
    "20% packet loss": Faults(loss=20),
    "200 ms of delay": Faults(delay=200),
    "A 2 Mbit/s link": Faults(rate=2),
    "A 60 s partition": Faults(partition=60, period=0.3),
    "20 kills of agents": Faults(agent_kills=20),
    "20 kills of the server": Faults(server_kills=20, period=0.5),
    "Loss, delay and 2 Mbit/s together": Faults(loss=20, delay=200, rate=2),
}
ATE_TOLERANCE, PSNR_TOLERANCE = 0.2, 1.5  # cm and dB, from the run without faults

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_header(
        "Fault", "Keyframes", "Submaps", "Stored exactly", "Segments", "Components", "Joint ATE",
        "PSNR",
    )  # fmt: skip
    outcomes = []
    for name, faults in CASES.items():
        outcomes.append(found := run_mission(faults))
        print_row(
            name, found["keyframes"], found["submaps"], "yes" if found["exact"] else "NO",
            found["segments"], found["components"], f"{found['ate_cm']:.2f} cm",
            f"{found['psnr']:.1f} dB",
        )  # fmt: skip
    clean = outcomes[0]
    sound = all(
        each["exact"]
        and each["components"] == 1
        and each["ate_cm"] < clean["ate_cm"] + ATE_TOLERANCE
        and each["psnr"] > clean["psnr"] - PSNR_TOLERANCE
        for each in outcomes
    )
    sys.exit(0 if sound else "A fault cost data or quality.")
