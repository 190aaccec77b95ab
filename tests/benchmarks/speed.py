"""Every speed target, measured on this machine. Run it when the machine is otherwise idle.

python tests/benchmarks/speed.py [OTHER]     # OTHER: another checkout, such as the last release, to compare with
"""

import subprocess
import sys
from pathlib import Path

from workbench.devices.cuda.discovery import why_no_gpu

OTHER = sys.argv[1:2]
# Heading, script, why it cannot run here, and arguments.
SECTIONS = [
    ("Waiting", "startup.py", None),
    ("The simulator, on one core", "simulator.py", None),
    ("The simulator's shortcuts", "shortcuts.py", None),
    ("Whole programs", "whole_programs.py", None if sys.platform == "linux" else "it needs Linux"),
    ("Stepping and why", "stepping.py", None),
    ("A repeated launch on CuPy arrays (target 2x RawKernel)", "launch_overhead.py", why_no_gpu()),
    ("Growth", "growth.py", None if sys.platform == "linux" else "it needs Linux"),
    ("Against another checkout", "against_checkout.py", None if OTHER else "none was named", *OTHER),
]


def main():
    failed = False
    for heading, script, obstacle, *arguments in SECTIONS:
        print(f"\n## {heading}", flush=True)
        if obstacle:
            print(f"Not measured: {obstacle}.")
        else:
            failed |= subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments]).returncode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main())
