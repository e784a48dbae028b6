//! Pushed plugins, and those in a registry.

mod registry_client;

use std::fs;
use std::process::Stdio;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Background, Outcome, Place, Web, free_port, wait_until, with_tools};

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn run_with(place: &Place, reference: &str) -> Outcome {
    let mut run = place.step(&format!("processor = {{ plugin = {reference:?} }}")).command("run job.toml --new --json");
    Outcome::of(run.env("NO_PROXY", "127.0.0.1").env("BATCHBOX_CACHE", place.path("cache")))
}

fn runs_as(place: &Place, reference: &str, version: &str) {
    run_with(place, reference).completes().has("/steps/0/plugins/1/version", version);
    assert!(place.read("out.csv").ends_with(&format!("100,100,{version}\n")));
}

#[test]
fn a_push_serves_the_next_execution_and_versions_never_change() {
    let place = Place::new();
    let first = place.stamp('1').stamp('2').json("plugin push stamp-1.wasm").exits(0).json["digest"].clone();
    runs_as(&place, "stamp", "1");
    place.typed("plugin push stamp-2.wasm").exits(0).prints("stamp@2");
    fs::rename(place.path("stamp-1.wasm"), place.path("stamp.wasm")).unwrap();
    for (reference, version) in [("stamp", "2"), ("stamp@1", "1"), (&format!("stamp@{}", first.as_str().unwrap()), "1")]
    {
        runs_as(&place, reference, version);
    }
    place.typed("swap stamp@1").exits(0).prints("is the default");
    runs_as(&place, "stamp", "1");
    place.json("plugin list").has("/0/default", true).has("/1/version", "2").has("/1/default", false);

    // A custom section makes other bytes of the same version.
    place.write("other.wasm", [fs::read(place.path("stamp.wasm")).unwrap(), vec![0, 2, 1, b'x']].concat());
    place.typed("plugin push other.wasm").refuses("stamp@1 was pushed with other bytes");
    place.typed("plugin push stamp.wasm").exits(0);
    place.typed("plugin push csv").refuses("standard plugin");
    run_with(&place, "stamp@3").refuses("its versions are 1, 2");
    run_with(&place, "stampp").refuses("did you mean `stamp`");
    place.typed("swap stamp").refuses("NAME@VERSION");
}

#[test]
fn a_warm_start_compiles_nothing() {
    let place = Place::new();
    place.stamp('1').typed("plugin push stamp-1.wasm").exits(0);
    let entries = || {
        let entries =
            fs::read_dir(place.path("cache/compiled")).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
        entries.map(|entry| entry.modified().unwrap()).collect::<std::collections::BTreeSet<_>>()
    };
    runs_as(&place, "stamp", "1");
    let cold = entries();
    // With these bytes, only the cache can serve.
    place
        .history()
        .run("UPDATE component SET bytes = substr(bytes, 1, 9)".replace("component", table(&place)).as_str());
    runs_as(&place, "stamp", "1");
    runs_as(&place, "stamp-1.wasm", "1");
    assert!(cold.len() == 2 && entries() == cold);
    fs::remove_dir_all(place.path("cache")).unwrap();
    run_with(&place, "stamp").refuses("its bytes have the digest");
}

fn table(place: &Place) -> &'static str {
    if place.repository.is_some() { "batchbox_repository.component" } else { "component" }
}

/// With `login`, it takes only the user `tester` with the password `secret`.
fn registry(place: &Place, login: bool) -> (String, Background) {
    const USERS: &str = "tester:$2y$05$abcdefghijklmnopqrstuuOQiyCxlgf/oeuTqixKmWdcYUh4Hjl0a";
    let host = format!("127.0.0.1:{}", free_port());
    let mut config = json!({ "version": "0.1", "storage": { "filesystem": { "rootdirectory": place.path("registry") } }, "http": { "addr": host } });
    if login {
        config["auth"] = json!({ "htpasswd": { "realm": "test", "path": place.write("users", USERS).path("users") } });
    }
    let mut serve = with_tools("registry");
    serve.args(["docker-registry", "serve"]).arg(place.write("registry.yml", config.to_string()).path("registry.yml"));
    let server = Background::of(serve.stdout(Stdio::null()).stderr(Stdio::null()));
    wait_until(|| std::net::TcpStream::connect(&host).is_ok());
    (host, server)
}

/// As `wkg oci push` lays it out. Returns the manifest's digest.
fn upload(host: &str, tag: &str, component: &[u8]) -> String {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let blob = |media_type: &str, bytes: &[u8]| {
        let begun = agent.post(format!("http://{host}/v2/team/stamp/blobs/uploads/")).send_empty().unwrap();
        agent
            .put(format!("{}&digest={}", begun.headers()["location"].to_str().unwrap(), digest(bytes)))
            .send(bytes)
            .unwrap();
        json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() })
    };
    let (config, layer) = (blob("application/vnd.wasm.config.v0+json", b"{}"), blob("application/wasm", component));
    let media_type = "application/vnd.oci.image.manifest.v1+json";
    let manifest =
        json!({ "schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer] }).to_string();
    agent.put(format!("http://{host}/v2/team/stamp/manifests/{tag}")).content_type(media_type).send(&manifest).unwrap();
    digest(manifest.as_bytes())
}

#[test]
fn a_plugin_is_pulled_from_a_registry_and_checked_against_its_digest() {
    let place = Place::new();
    let (host, server) = registry(&place, false);
    let [one, two] =
        ['1', '2'].map(|version| fs::read(place.stamp(version).path(&format!("stamp-{version}.wasm"))).unwrap());
    let pinned = upload(&host, "live", &one);
    runs_as(&place, &format!("oci://{host}/team/stamp:live"), "1");
    let latest = upload(&host, "live", &two);
    runs_as(&place, &format!("oci://{host}/team/stamp@{pinned}"), "1");
    run_with(&place, &format!("oci://{host}/team/stamp:gone")).refuses("the registry does not have it");
    run_with(&place, &format!("oci://{host}/../stamp")).refuses("expected oci://HOST/NAME");

    let stored =
        |digest: &str| format!("registry/docker/registry/v2/blobs/sha256/{}/{}/data", &digest[7..9], &digest[7..]);
    place.write(&stored(&digest(&two)), &one);
    run_with(&place, &format!("oci://{host}/team/stamp:live")).refuses("its bytes have the digest");
    place.write(&stored(&digest(&two)), &two).write(&stored(&pinned), place.read(&stored(&latest)));
    run_with(&place, &format!("oci://{host}/team/stamp@{pinned}")).refuses("another manifest");
    server.kill();
    run_with(&place, &format!("oci://{host}/team/stamp:live")).refuses("cannot reach");

    let (host, _server) = registry(&place, true);
    let reference = format!("oci://{host}/team/stamp:live");
    run_with(&place, &reference).refuses("`[registries]`");
    place.write("batchbox.toml", format!("[registries]\n{host:?} = \"tester:secret\""));
    runs_as(&place, &reference, "2");
    Outcome::of(place.command(&format!("plugin push {reference}")).env("NO_PROXY", "127.0.0.1"))
        .exits(0)
        .prints("stamp@2");
}

#[test]
fn a_registry_that_wants_a_token_is_asked_for_one() {
    let tokens = Web::start(|_| "403 Forbidden".to_owned());
    let challenge =
        format!("Bearer realm=\"{}/token\",service=\"test\",scope=\"repository:a:pull,push\"", tokens.origin);
    let (place, registry) =
        (Place::new(), Web::start(move |_| format!("401 Unauthorized\r\nwww-authenticate: {challenge}")));
    run_with(&place, &format!("{}/a", registry.origin.replace("http", "oci"))).refuses("the registry refuses");
    assert!(tokens.requests()[0].starts_with("GET /token?service=test&scope=repository%3Aa%3Apull%2Cpush "));
}
