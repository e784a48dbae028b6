//! Turning JavaScript or Python into a component. Each SDK has a script that does it, in a folder that it is given.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::sources::SDK;
use super::{Built, require, run};

pub fn javascript(folder: &Path) -> Result<Built> {
    require("node", "--version", [26, 0], "with npm, from https://nodejs.org")?;
    require("npm", "--version", [11, 0], "with Node.js, from https://nodejs.org")?;
    let install = || run(Command::new("npm").args(["install", "--no-audit", "--no-fund", "--loglevel=error"]), folder);
    once_for(folder, &["package.json".as_ref()], "node_modules", install)?;
    script(Command::new("node").arg(format!("{SDK}/guest-sdk/js/build.js")), folder)
}

pub fn python(folder: &Path) -> Result<Built> {
    require("python3", "--version", [3, 15], "from https://python.org")?;
    let (python, sdk) = (folder.join(".venv/bin/python"), Path::new(SDK).join("guest-sdk/python"));
    // The installer pins the version of componentize-py, so a new SDK may need another installation.
    let installer = sdk.join("install.py");
    once_for(folder, &["pyproject.toml".as_ref(), &installer], ".venv", || {
        let made = run(Command::new("python3").args(["-m", "venv", ".venv"]), folder);
        made.context("Python lacks its `venv` module: on Debian or Ubuntu, install python3-venv")?;
        run(Command::new(&python).arg(&installer), folder)
    })?;
    script(Command::new(&python).arg(sdk.join("build.py")), folder)
}

/// Installs into the directory `packages`, unless that was done for the same text of all `manifests`.
fn once_for(
    folder: &Path,
    manifests: &[&Path],
    packages: &str,
    install: impl FnOnce() -> Result<String>,
) -> Result<()> {
    let stamp = folder.join(packages).join(".batchbox");
    let mut expected = format!("{}\n", folder.display());
    for manifest in manifests {
        expected += &fs::read_to_string(folder.join(manifest))?;
    }
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == expected) {
        return Ok(());
    }
    install()?;
    Ok(fs::write(stamp, expected)?)
}

fn script(command: &mut Command, folder: &Path) -> Result<Built> {
    let scratch = tempfile::tempdir()?;
    run(command.arg(scratch.path()), folder)?;
    let mut files = fs::read_dir(scratch.path())?.flatten().map(|entry| entry.path());
    let file = files.find(|file| file.extension() == Some("wasm".as_ref())).context("the build gave no .wasm")?;
    Ok(Built { file_name: file.file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes: fs::read(file)? })
}
