"""Builds the plugin in the current folder into the folder that it is given. `batchbox plugin build` calls it."""

import importlib
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, ".")
sdk, out = Path(__file__).parent, Path(sys.argv[1])

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8")).get("project", {})
if not {"name", "version"} <= project.keys():
    sys.exit("pyproject.toml needs a name and a version under [project]")
name, version = project["name"], project["version"]

importlib.import_module("plugin")
roles = importlib.import_module("batchbox._roles").DEFINED
if not roles:
    sys.exit("plugin.py has no role: give a function a decorator such as @processor")

shutil.copytree(sdk / "../../wit", out / "wit")
exports = "".join(f"export {interface};" for interface in roles)
(out / "wit/built.wit").write_text(f"world built {{ include sdk-capabilities; {exports} }}")
(out / "batchbox_entry.py").write_text(
    f"import plugin\nfrom batchbox._roles import register_exports\nregister_exports({name!r}, {version!r})\n",
    "utf-8",
)
paths = [argument for path in [out, ".", sdk, sysconfig.get_path("purelib")] for argument in ["-p", str(path)]]
tool = Path(sys.executable).with_name("componentize-py")
command: list[str | Path] = [tool, "-q", "-d", out / "wit", "-w", "built", "componentize", "batchbox_entry"]
sys.exit(subprocess.call([*command, *paths, "-o", out / f"{name}.wasm"]))
