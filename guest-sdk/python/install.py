"""Installs what a plugin needs into the environment that runs this. `batchbox plugin build` calls it."""

import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8")).get("project", {})
packages = ["componentize-py==0.26.*", *project.get("dependencies", [])]
status = subprocess.call(
    [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        *packages,
    ]
)
Path(sysconfig.get_path("purelib"), "batchbox.pth").write_text(str(Path(__file__).parent.resolve()), "utf-8")
sys.exit(status)
