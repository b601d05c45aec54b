"""Every table on speed and what it costs, each from a process of its own."""

import subprocess
import sys

from benchmarks.common import ROOT

TABLES = (
    "prediction_speed",
    "pruning",
    "commands",
    "export_accuracy",
    "training_speed",
    "training_memory",
)


def main() -> None:
    runs = [
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT) for name in TABLES
    ]
    raise SystemExit(max(run.returncode for run in runs))


if __name__ == "__main__":
    main()
