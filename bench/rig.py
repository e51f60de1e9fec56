"""Real clusters and daemons for the benchmarks."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RIG = Path(__file__).resolve().parent.parent / "tests/rigs/real-mesos/real-mesos"


@contextmanager
def running(command: list[str], pattern: str) -> Iterator[tuple[int, int]]:
    """A program's pid, and the port that it announces."""
    with tempfile.NamedTemporaryFile("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            while not (found := re.search(pattern, Path(log.name).read_text())):
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.1)
            yield process.pid, int(found[1])
        finally:
            process.terminate()
            process.wait()


@contextmanager
def cluster(agents: int, interval: str) -> Iterator[int]:
    """The port of a master with so many agents."""
    command = [str(RIG), "run", "--port=0", f"--allocation_interval={interval}", f"--agent={agents}*cpus:4|rack:a"]
    with running(command, r"leader=127.0.0.1:(\d+)") as (_, port):
        yield port


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
