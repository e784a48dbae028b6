//! The proxy variables select the same route as they do in curl.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::support::{Outcome, Place};

/// An origin and two proxies, which record how each connection starts.
struct Listeners {
    origin_port: u16,
    first_proxy: String,
    second_proxy: String,
    connections: Arc<Mutex<Vec<String>>>,
}

impl Listeners {
    /// The command line's client never uses a proxy for 127.0.0.1, so the origin's address is a parameter.
    fn start(origin_address: &str) -> Self {
        let connections = Arc::default();
        Self {
            origin_port: start_listener("origin", origin_address, &connections),
            first_proxy: format!("127.0.0.1:{}", start_listener("first", "127.0.0.1", &connections)),
            second_proxy: format!("127.0.0.1:{}", start_listener("second", "127.0.0.1", &connections)),
            connections,
        }
    }

    /// Runs `command` with only the proxy variables in `variables`, and returns its connections.
    fn record_route(&self, command: &mut Command, variables: &str) -> Vec<String> {
        for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        let variables = variables.replace("FIRST", &self.first_proxy).replace("SECOND", &self.second_proxy);
        command.envs(variables.split("; ").filter_map(|variable| variable.split_once('='))).output().unwrap();
        let mut connections = std::mem::take(&mut *self.connections.lock().unwrap());
        connections.dedup();
        connections
    }

    #[track_caller]
    fn assert_same_route_as_curl(&self, command: &mut Command, url: &str, variables: &str) {
        let expected = self.record_route(Command::new("curl").args(["--disable", "--silent", url]), variables);
        assert_eq!(expected.len(), 1, "curl {url} with {variables}");
        assert_eq!(self.record_route(command, variables), expected, "{url} with {variables}");
    }
}

/// Returns the port. The listener refuses every request, and never forwards one.
fn start_listener(name: &'static str, address: &str, connections: &Arc<Mutex<Vec<String>>>) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connections = connections.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let bytes = read_first_message(&mut stream);
            connections.lock().unwrap().push(format!("{name}: {}", describe_connection(&bytes)));
            _ = stream.write_all(b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        }
    });
    port
}

/// Reads a whole HTTP head, or the first bytes of a binary protocol.
fn read_first_message(stream: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::<u8>::new();
    let mut buffer = [0; 8192];
    loop {
        let length = stream.read(&mut buffer).unwrap();
        bytes.extend(&buffer[..length]);
        if length == 0 || !bytes[0].is_ascii_uppercase() || bytes.ends_with(b"\r\n\r\n") {
            return bytes;
        }
    }
}

/// Returns the protocol or the request's form, with any proxy credentials.
fn describe_connection(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let credentials = text.lines().find(|line| line.to_lowercase().starts_with("proxy-authorization: "));
    let credentials = credentials.and_then(|line| line.split_once(' ')).unwrap_or_default().1;
    match bytes[0] {
        version @ (4 | 5) => format!("SOCKS{version}"),
        0x16 => "TLS".to_owned(),
        _ => format!("{} {credentials}", text.split(['/', ':']).next().unwrap()),
    }
}

fn build_run_command(place: &Place, url: &str) -> Command {
    place.step(&format!("batchlet = {{ plugin = \"http\", http = {url:?}, url = {url:?} }}\nretry = {{ limit = 0 }}"));
    place.command("run job.toml --new")
}

#[test]
fn a_plugin_takes_the_same_route_as_curl() {
    let place = Place::new();
    let listeners = Listeners::start("127.0.0.1");
    for (origin, variables) in [
        ("http://127.0.0.1", "https_proxy=http://FIRST"),
        ("http://127.0.0.1", "HTTP_PROXY=http://FIRST"),
        ("http://127.0.0.1", "http_proxy=user:p%40ss@FIRST; ALL_PROXY=socks5://SECOND"),
        ("http://127.0.0.1", "http_proxy=; all_proxy=socks5h://FIRST; ALL_PROXY=http://SECOND"),
        ("http://127.0.0.1", "ALL_PROXY=socks://FIRST"),
        ("http://127.0.0.1", "http_proxy=https://FIRST/"),
        ("https://127.0.0.1", "http_proxy=http://FIRST"),
        ("https://127.0.0.1", "https_proxy=http://FIRST; HTTPS_PROXY=http://SECOND"),
        ("https://127.0.0.1", "HTTPS_PROXY=http://FIRST; all_proxy=http://SECOND"),
        ("http://127.0.0.1", "http_proxy=FIRST; no_proxy=localhost, 127.0.0.0/8"),
        ("http://127.0.0.1", "http_proxy=FIRST; no_proxy=127.0.0.2/31,localhost,.0.0.1,::1"),
        ("http://127.0.0.1", "http_proxy=FIRST; no_proxy=127.0.0.2; NO_PROXY=127.0.0.1"),
        ("http://127.0.0.1", "http_proxy=FIRST; no_proxy=; NO_PROXY=*"),
        ("http://127.0.0.1", "http_proxy=FIRST; no_proxy=localhost,*"),
        ("http://localhost", "http_proxy=FIRST; no_proxy=.LocalHost."),
        ("http://localhost", "http_proxy=FIRST; no_proxy=host,127.0.0.1,local*"),
    ] {
        let url = format!("{origin}:{}", listeners.origin_port);
        listeners.assert_same_route_as_curl(&mut build_run_command(&place, &url), &url, variables);
    }
}

#[test]
fn an_invalid_proxy_is_an_error_and_is_not_bypassed() {
    let place = Place::new();
    let listeners = Listeners::start("127.0.0.1");
    let mut command = build_run_command(&place, &format!("http://127.0.0.1:{}", listeners.origin_port));
    assert_eq!(listeners.record_route(&mut command, "http_proxy=ftp://user:password@FIRST"), [""; 0]);
    let outcome = Outcome::of(&mut command).fails("the variable `http_proxy` is not a proxy URL");
    assert!(!outcome.stderr.contains("password"));
}

#[test]
fn the_registry_client_and_the_command_line_take_the_same_route_as_curl() {
    let place = Place::new();
    let listeners = Listeners::start("127.0.0.2");
    let host = format!("127.0.0.2:{}", listeners.origin_port);
    for line in [format!("plugin inspect oci://{host}/plugin"), format!("plugin list --server http://{host}")] {
        for variables in
            ["https_proxy=FIRST", "http_proxy=FIRST; ALL_PROXY=SECOND", "all_proxy=FIRST; no_proxy=127.0.0.0/8"]
        {
            listeners.assert_same_route_as_curl(&mut place.command(&line), &format!("http://{host}"), variables);
        }
    }
}
