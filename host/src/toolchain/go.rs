//! Turning a Go module into a component.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use super::{Built, require, run, sources};

pub fn build(folder: &Path) -> Result<Built> {
    require("go", "version", [1, 27], "from https://go.dev/dl")?;
    let scratch = tempfile::tempdir()?;
    let go = |verb: &str| {
        let mut go = Command::new("go");
        go.args([verb, "-buildvcs=false"]);
        go
    };
    // The module exports every role. Run natively, it says which of them it plays.
    let told = run(go("run").arg(".").env("BATCHBOX_DESCRIBE", "1"), folder)?;
    let told = told.lines().find_map(|line| line.strip_prefix("batchbox: ")?.split_once(' '));
    let (name, roles) = told.context("the plugin has no role: its `init` must call batchbox.Export")?;

    let module = scratch.path().join("module.wasm");
    let mut build = go("build");
    build.args(["-buildmode=c-shared", "-trimpath", "-ldflags=-checklinkname=0 -w", "-o"]).arg(&module);
    run(build.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOWASM", "satconv,signext")]), folder)?;

    let exports: String = roles.split(' ').map(|role| format!("export {role};")).collect();
    let wit: String = sources::under("wit/worlds")
        .chain(sources::under("wit/").filter(|(name, _)| *name != "worlds.wit"))
        .map(|(_, text)| text)
        .collect();
    let mut resolve = Resolve::new();
    let package =
        resolve.push_str("plugin.wit", &format!("{wit} world built {{ include sdk-capabilities; {exports} }}"))?;
    let (mut module, world) = (std::fs::read(module)?, resolve.select_world(&[package], Some("built"))?);
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, false)?;
    let bytes = ComponentEncoder::default()
        .validate(true)
        .module(&module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()?;
    Ok(Built { file_name: format!("{name}.wasm"), bytes })
}
