"""Model the Arm kernels' inner loops with llvm-mca: multiply-adds a cycle, beside each core's peak.

The loops are those of the form for many rows, as gcc compiles them. The model leaves out unpacking, memory
and all else in a step. Each i8mm loop is also modelled with its vector instructions rewritten as SVE's.
"""

import argparse
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TYPES = ["Q4_0", "Q4_K", "Q6_K", "Q8_0"]
PRODUCTS = {"sdot": 16, "smmla": 32}  # for each 128 bits
ITERATIONS = 100


class Core(NamedTuple):
    name: str
    tier: str
    instruction: str
    pipes: int  # of 128 bits
    sve_bits: int


CORES = [
    Core("n1", "dotprod", "sdot", 2, 0),
    Core("v1", "i8mm", "smmla", 4, 256),
    Core("v2", "i8mm", "smmla", 4, 128),
]


def assembly(tier: str) -> str:
    flags = ["-O2", "-ffp-contract=off", "-fno-schedule-insns", "-march=armv8.2-a+dotprod+i8mm"]
    source = ROOT / f"kernels/arm/{tier}.c"
    command = ["aarch64-linux-gnu-gcc", *flags, "-D_GNU_SOURCE", f"-I{ROOT}", "-S", "-o-", str(source)]
    return subprocess.check_output(command, text=True)


def count(loop: Sequence[str], instruction: str) -> int:
    return sum(line.startswith(instruction) for line in loop)


def inner_loop(text: str, function: str, instruction: str) -> list[str]:
    """Of the innermost loops that have the instruction, the one where it is the largest share."""
    body = text.partition(f"\n{function}:")[2].partition(".size")[0]
    lines = [" ".join(line.split()) for line in body.splitlines() if line.strip()]
    spans = []
    for end, line in enumerate(lines):
        branch = re.fullmatch(r"(?:b\w*|cbn?z \w+,) (\.L\d+)", line)
        start = lines.index(f"{branch[1]}:") if branch else end
        if count(lines[start:end], instruction):
            spans.append((start, end))
    loops = [
        [line for line in lines[start : end + 1] if not line.startswith((".", "/"))]
        for start, end in spans
        if not any(start <= a and b <= end and (a, b) != (start, end) for a, b in spans)
    ]
    return max(loops, key=lambda loop: count(loop, instruction) / len(loop))


def as_sve(loop: Sequence[str]) -> list[str]:
    """The arithmetic moves to SVE's registers. Loads stay as they are, which can only flatter SVE."""
    rewritten = []
    for line in loop:
        name = line.split()[0]
        wide = re.sub(r"v(\d+)\.\d+([bsd])", r"z\1.\2", line)
        if (name in ("mla", "fmla") and "[" not in line) or name == "scvtf":
            rewritten.append(wide.replace(",", ", p0/m,", 1))
        else:
            rewritten.append(
                wide if name in ("smmla", "fmul", "add", "zip1", "zip2") and "[" not in line else line
            )
    return rewritten


def rate(mca: str, core: Core, loop: Sequence[str]) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu=neoverse-{core.name}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    [cycles] = re.findall(r"Total Cycles: +(\d+)", report)
    return count(loop, core.instruction) * PRODUCTS[core.instruction] * ITERATIONS / int(cycles)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/arm-model", description=__doc__)
    parser.add_argument("--mca", default="llvm-mca-22", help="the program (default: %(default)s)")
    mca = parser.parse_args().mca
    texts = {tier: assembly(tier) for tier in {core.tier for core in CORES}}
    print(f"| Core | Kernels | {' | '.join(TYPES)} | The core's peak |\n|---|---|{'--:|' * (len(TYPES) + 1)}")
    for core in CORES:
        loops = [inner_loop(texts[core.tier], f"multiply_{name}", core.instruction) for name in TYPES]
        rows = {f"`{core.tier}`": [rate(mca, core, loop) for loop in loops]}
        if core.sve_bits:
            rows[f"as SVE, {core.sve_bits} bits"] = [
                rate(mca, core, as_sve(loop)) * core.sve_bits / 128 for loop in loops
            ]
        for name, rates in rows.items():
            cells = " | ".join(f"{value:.0f}" for value in rates)
            peak = core.pipes * PRODUCTS[core.instruction]
            print(f"| Neoverse {core.name.upper()} | {name} | {cells} | {peak} |")


if __name__ == "__main__":
    main()
