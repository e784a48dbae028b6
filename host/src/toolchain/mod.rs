//! Making and building plugins, with the SDKs that the binary carries.

mod go;
mod rust;
mod script;
mod sources;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use rust::Built;
pub use sources::create;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Js,
    Python,
}

impl Language {
    const ALL: [Self; 4] = [Self::Rust, Self::Go, Self::Js, Self::Python];

    /// Its folder in `guest-sdk`, and the file that marks a plugin as written in it.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Rust => ("rust", "Cargo.toml"),
            Self::Go => ("go", "go.mod"),
            Self::Js => ("js", "package.json"),
            Self::Python => ("python", "pyproject.toml"),
        }
    }
}

/// Builds the plugin in `folder`, and returns the file that it has written there.
pub fn build(folder: &Path, wasi: bool) -> Result<PathBuf> {
    let manifests = Language::ALL.map(|language| language.names().1);
    let language = Language::ALL.into_iter().find(|language| folder.join(language.names().1).is_file());
    let language = language.with_context(|| format!("{} has none of {}", folder.display(), manifests.join(", ")))?;
    // A crate may have the SDK from anywhere.
    if language != Language::Rust || fs::read_to_string(folder.join("Cargo.toml"))?.contains(sources::SDK) {
        sources::unpack_sdk(folder, language)?;
    }
    let Built { file_name, bytes } = match language {
        Language::Rust => rust::Build::for_user(folder, wasi).component(folder),
        Language::Go => go::build(&folder.canonicalize()?),
        Language::Js => script::javascript(&folder.canonicalize()?),
        Language::Python => script::python(&folder.canonicalize()?),
    }?;
    // A job that starts meanwhile finds the old plugin or the new, never a part.
    let path = folder.join(file_name);
    crate::paths::replace(&path, &mut &bytes[..])?;
    Ok(path)
}

/// Refuses to go on unless `program` is there, in the version `oldest` or a later one.
fn require(program: &str, flag: &str, oldest: [u32; 2], advice: &str) -> Result<()> {
    let [major, minor] = oldest;
    let Ok(output) = Command::new(program).arg(flag).output() else {
        bail!("`{program}` is missing: install version {major}.{minor} or later, {advice}");
    };
    let printed = String::from_utf8_lossy(&output.stdout);
    let found: Vec<u32> = printed.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).take(2).collect();
    ensure!(
        found[..] >= oldest[..],
        "`{program}` is too old ({}): install version {major}.{minor} or later, {advice}",
        printed.trim()
    );
    Ok(())
}

/// Returns what the command prints on stdout. What it says on stderr goes to the user.
fn run(command: &mut Command, folder: &Path) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run `{program}`"))?;
    ensure!(output.status.success(), "`{program}` could not build {}", folder.display());
    Ok(String::from_utf8_lossy_owned(output.stdout))
}
