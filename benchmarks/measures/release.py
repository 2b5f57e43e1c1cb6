"""The last release, which is measured in the same run, since a machine's speed varies from hour to hour."""

import subprocess
import sys
from pathlib import Path

COMMIT = "2d5fb7f"

_CHECKOUT = Path(__file__).parents[2]


def install(folder: Path) -> str | None:
    """Install it from this checkout's history into `folder`, and return its command. None if the history lacks it."""
    folder.mkdir(exist_ok=True)
    source, command = folder / "source.tar", folder / "venv" / "bin" / "logpipe"
    if not command.exists():
        export = ["git", "-C", str(_CHECKOUT), "archive", "--output", str(source), COMMIT]
        if subprocess.run(export, capture_output=True).returncode:
            return None
        subprocess.run(["tar", "-xf", source, "-C", folder], check=True)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([command.with_name("pip"), "install", "-qc", folder / "constraints.txt", folder], check=True)
    return str(command)
