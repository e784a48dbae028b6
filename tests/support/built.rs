//! What the tests build from source, once in each run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, Once, OnceLock};

pub const BINARY: &str = env!("CARGO_BIN_EXE_batchbox");

pub static ROOT: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned());

fn target(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(folder)
}

pub fn cache() -> PathBuf {
    target("tmp/cache")
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What runs its arguments with these tools, which it installs if need be.
pub fn with_tools(tools: &str) -> Command {
    let mut command = Command::new(ROOT.join("scripts/with-tools"));
    command.args(tools.split(' ')).arg("--");
    command
}

/// Where cargo builds plugins.
pub fn guests() -> PathBuf {
    target("guests")
}

/// The component of a folder in `sample-plugins`, `tests/conformance`, `tests/plugins` or `bench/plugins`.
pub fn plugin(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let build = || {
        let folders = ["sample-plugins", "tests/conformance", "tests/plugins", "bench/plugins"]
            .map(|all| ROOT.join(all).join(name));
        let folder = folders.iter().find(|folder| folder.exists()).unwrap();
        let mut command = Command::new(BINARY);
        // Between them, they try the Rust SDK on both targets.
        command.args(["plugin", "build"]).args((*folder == folders[2]).then_some("--no-wasi")).arg(folder);
        succeed(command.env("CARGO_TARGET_DIR", guests())).trim_end().into()
    };
    let built = BUILT.lock().unwrap().entry(name.to_owned()).or_default().clone();
    built.get_or_init(build).clone()
}

/// `settle`, which makes payments and their right answer with none of the host's code, or `libfaults.so`.
pub fn tool(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--release", "--package", "batchbox-bench", "--package", "faults", "--target-dir"]);
        succeed(cargo.arg(target("tools")).current_dir(&*ROOT));
    });
    target("tools/release").join(name)
}
