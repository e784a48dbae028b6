//! Builds the standard plugins from source and lists the SDKs' files, for the binary to embed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

#[path = "src/toolchain/rust.rs"]
#[expect(dead_code, reason = "the rest serves `batchbox plugin build`")]
mod toolchain;

fn main() -> anyhow::Result<()> {
    for source in ["std-plugins", "guest-sdk", "items", "text", "lexer", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{source}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    standard_plugins(&out)?;
    sources(&out)
}

fn sources(out: &Path) -> anyhow::Result<()> {
    let (root, mut entries) = (Path::new("..").canonicalize()?, String::new());
    for pattern in
        ["guest-sdk/**/*", "items/Cargo.toml", "items/src/*", "text/**/*", "wit/*", "Cargo.toml", "Cargo.lock"]
    {
        for file in glob::glob(&format!("../{pattern}"))? {
            let file = file?;
            let path = file.strip_prefix("..")?;
            let is_leftover = |part: &OsStr| part == "node_modules" || part.to_string_lossy().contains("cache");
            if file.is_file() && !path.iter().any(is_leftover) {
                entries += &format!("({path:?}, include_str!({:?})),", root.join(path));
            }
        }
    }
    Ok(fs::write(out.join("sources.rs"), format!("&[{entries}]"))?)
}

fn standard_plugins(out: &Path) -> anyhow::Result<()> {
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/HASH/out. Every profile shares one build of the guests,
    // in a folder that the outer cargo has not locked.
    let guests = out.ancestors().nth(5).unwrap_or(out).join("guests");
    let names = fs::read_dir("../std-plugins")?.map(|folder| Ok(folder?.file_name().to_string_lossy().into_owned()));
    let (names, mut all) = (names.collect::<anyhow::Result<Vec<_>>>()?, Vec::new());
    // On the bare target, the libraries of these two take the host for a browser.
    let target_of = |name: &str| if name == "parquet" || name == "xlsx" { toolchain::WASI } else { toolchain::BARE };
    for target in [toolchain::BARE, toolchain::WASI] {
        let names = names.iter().filter(|&name| name != "shared" && target_of(name) == target);
        let packages: Vec<_> = names.map(|name| format!("--package={name}-plugin")).collect();
        let build = toolchain::Build { target, target_dir: Some(&guests) };
        all.extend(build.components(
            "..".as_ref(),
            "build",
            &packages.iter().map(String::as_str).collect::<Vec<_>>(),
        )?);
    }
    all.sort_by(|a, b| a.file_name.cmp(&b.file_name));
    let mut entries = String::new();
    for toolchain::Built { file_name, bytes } in all {
        let (name, file) = (file_name.trim_end_matches("_plugin.wasm"), out.join(&file_name));
        let sha256 = hex::encode(Sha256::digest(&bytes));
        fs::write(&file, bytes)?;
        entries += &format!("Standard {{ name: {name:?}, sha256: {sha256:?}, bytes: include_bytes!({file:?}) }},");
    }
    Ok(fs::write(out.join("standard.rs"), format!("&[{entries}]"))?)
}
