//! The SDKs and templates, as the build script has embedded them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Language;
use crate::sandbox::STANDARD;

/// By their paths in the project.
static SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// The folder in a plugin's that holds its SDK, laid out as the project is.
pub const SDK: &str = ".batchbox-sdk";

/// The name that the templates have.
const PLACEHOLDER: &str = "my-plugin";

/// The files whose paths begin with `start`, by the rest of their paths.
pub fn under(start: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    SOURCES.iter().filter_map(move |(path, text)| Some((path.strip_prefix(start)?, *text)))
}

/// Writes a new plugin, which has the name of its folder.
pub fn create(folder: &Path, language: Language) -> Result<()> {
    let name = crate::paths::resolve(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    ensure!(
        is_name,
        "the folder's name is the plugin's: use small letters, and after the first also digits, `-` and `_`"
    );
    ensure!(!STANDARD.iter().any(|standard| standard.name == name), "{name} is the name of a standard plugin");
    let is_empty = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty, "{} is not empty", folder.display());

    let stem = if language == Language::Rust { name.replace('-', "_") } else { name.clone() };
    let own = format!("guest-sdk/templates/{}/", language.names().0);
    for (path, text) in under("guest-sdk/templates/all/").chain(under(&own)) {
        let text = text.replace(&format!("{PLACEHOLDER}.wasm"), &format!("{stem}.wasm")).replace(PLACEHOLDER, &name);
        write(&folder.join(path.trim_end_matches(".in")), &text)?;
    }
    if language == Language::Rust {
        // Cargo keeps these versions of the SDK's dependencies, and drops the rest.
        under("Cargo.lock").try_for_each(|(_, text)| write(&folder.join("Cargo.lock"), text))?;
    }
    unpack_sdk(folder, language)
}

/// A link to a checkout is left alone.
pub fn unpack_sdk(folder: &Path, language: Language) -> Result<()> {
    let (sdk, own) = (folder.join(SDK), format!("guest-sdk/{}/", language.names().0));
    let shared: &[_] = if language == Language::Rust { &["wit/", "items/", "text/", "Cargo.toml"] } else { &["wit/"] };
    if sdk.is_symlink() {
        return Ok(());
    }
    let mut files =
        SOURCES.iter().filter(|(path, _)| shared.iter().chain([&&*own]).any(|start| path.starts_with(start)));
    files.try_for_each(|(path, text)| write(&sdk.join(path), text))
}

/// A file that is up to date keeps its time, so that nothing is built again.
fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|found| found == text) {
        return Ok(());
    }
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
