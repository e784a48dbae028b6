//! Turning a Rust crate into a component. The build script uses this file too.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The target with WASI, so that `println!` and clocks work.
pub const WASI: &str = "wasm32-wasip2";
/// The target that every distribution of Rust has.
pub const BARE: &str = "wasm32-unknown-unknown";

pub struct Build<'a> {
    pub target: &'a str,
    pub target_dir: Option<&'a Path>,
}

pub struct Built {
    /// The crate's name, with `.wasm`.
    pub file_name: String,
    pub bytes: Vec<u8>,
}

impl Build<'_> {
    /// The build for a user's plugin: with WASI if that is wanted and installed.
    pub fn for_user(folder: &Path, wasi: bool) -> Self {
        let target = if wasi && is_installed(WASI, folder) { WASI } else { BARE };
        Self { target, target_dir: None }
    }

    /// Integer overflow in the crate's own code fails the item instead of wrapping around.
    pub fn component(&self, folder: &Path) -> Result<Built> {
        let built = self.components(folder, "rustc", &["--", "-C", "overflow-checks=on"])?.pop();
        built.context(r#"the crate gave no .wasm: its Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)
    }

    /// All that one command of cargo's makes.
    pub fn components(&self, folder: &Path, command: &str, arguments: &[&str]) -> Result<Vec<Built>> {
        let target = self.target;
        ensure!(
            is_installed(target, folder),
            "Rust or its WebAssembly target is missing: get rustup from https://rustup.rs, and run `rustup target add {target}`"
        );
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo
            .args([command, "--lib", "--release", "--target", target, "--message-format=json-render-diagnostics"])
            .args(arguments)
            .envs([("CARGO_PROFILE_RELEASE_LTO", "true"), ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")])
            .envs(self.target_dir.map(|dir| ("CARGO_TARGET_DIR", dir)))
            .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
            // An outer `cargo clippy` sets this, and would lint where it should build.
            .env_remove("RUSTC_WORKSPACE_WRAPPER");
        let output = cargo.current_dir(folder).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
        ensure!(output.status.success(), "cargo could not build {}", folder.display());

        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
        let files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
        let modules = files.filter_map(|file| file.as_str().filter(|path| path.ends_with(".wasm")).map(PathBuf::from));
        let built = |module: PathBuf| {
            let mut bytes = fs::read(&module)?;
            if target == BARE {
                bytes = wit_component::ComponentEncoder::default().validate(true).module(&bytes)?.encode()?;
            }
            Ok(Built { file_name: module.file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes })
        };
        modules.map(built).collect()
    }
}

fn is_installed(target: &str, folder: &Path) -> bool {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let printed = rustc.args(["--print=target-libdir", "--target", target]).current_dir(folder).output();
    printed.is_ok_and(|printed| Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir())
}
