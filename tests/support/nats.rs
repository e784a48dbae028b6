//! A NATS server with JetStream, and a client to look at it with.

use std::process::{Command, Stdio};
use std::time::Duration;

use async_nats::jetstream::{self, stream};
use futures_util::TryStreamExt;
use tempfile::TempDir;

use super::database::RUNTIME;
use super::{Background, free_port, wait_until, with_tools};

pub struct Nats {
    server: Option<Background>,
    store: TempDir,
    options: String,
    /// The name of the server's version in `scripts/with-tools`.
    tool: &'static str,
    pub port: u16,
    pub url: String,
}

impl Nats {
    pub fn start(options: &str) -> Self {
        Self::start_version("nats", options, "")
    }

    /// Starts the oldest supported server if the system has that, and a current one. `config` is their configuration.
    pub fn start_both_versions(config: &str) -> [Self; 2] {
        ["nats", "current_nats"].map(|tool| Self::start_version(tool, "", config))
    }

    /// Starts three current servers, and waits until all have joined JetStream's cluster.
    pub fn start_cluster() -> Vec<Self> {
        let ports = [(); 3].map(|()| free_port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}")).join(",");
        let start_node = |port| {
            let options =
                format!("-n node{port} --cluster_name test --cluster nats://127.0.0.1:{port} --routes {routes}");
            Self::start_version("current_nats", &options, "")
        };
        let nodes: Vec<_> = ports.into_iter().map(start_node).collect();
        let config = stream::Config { name: "probe".into(), num_replicas: 3, ..Default::default() };
        wait_until(|| {
            nodes[0].with(async |mut jetstream| {
                jetstream.set_timeout(Duration::from_millis(500));
                jetstream.create_stream(config.clone()).await.is_ok()
            })
        });
        nodes
    }

    pub fn start_version(tool: &'static str, options: &str, config: &str) -> Self {
        let port = free_port();
        let store = TempDir::new().unwrap();
        let config_path = store.path().join("server.conf");
        std::fs::write(&config_path, format!("max_connections: 1000\n{config}")).unwrap();
        let options = format!("{options} -c {}", config_path.display());
        // An installation must not count against the timeout of the start.
        assert!(with_tools(tool).arg("true").status().unwrap().success());
        let mut nats = Self { server: None, store, options, tool, port, url: format!("nats://127.0.0.1:{port}") };
        nats.restart();
        nats
    }

    /// Runs `work`, and then restarts the server with the files that it had before, as after a power cut.
    pub fn lose_changes_of(&mut self, work: impl FnOnce(&Self)) {
        let [current, backup] = ["jetstream", "backup"].map(|name| self.store.path().join(name));
        let server = self.server.take().unwrap();
        server.signal(libc::SIGINT);
        server.wait();
        assert!(Command::new("cp").arg("-a").args([&current, &backup]).status().unwrap().success());
        self.restart();
        work(self);
        self.kill();
        std::fs::remove_dir_all(&current).unwrap();
        std::fs::rename(backup, current).unwrap();
        self.restart();
    }

    pub fn get_name(&self) -> String {
        RUNTIME.block_on(async { async_nats::connect(&self.url).await.unwrap().server_info().server_name })
    }

    /// Creates a stream from the JSON of its settings, which may be newer than the client's type.
    pub fn create_stream_from(&self, config: serde_json::Value) {
        let subject = format!("STREAM.CREATE.{}", config["name"].as_str().unwrap());
        let response: serde_json::Value =
            self.with(async |jetstream| jetstream.request(subject, &config).await.unwrap());
        assert!(response["error"].is_null(), "{response}");
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut command = with_tools(self.tool);
        command
            .args(["nats-server", "-js", "-a", "127.0.0.1", "-p", &self.port.to_string(), "-sd"])
            .arg(self.store.path());
        self.server = Some(Background::of(command.args(self.options.split_whitespace()).stderr(Stdio::null())));
        wait_until(|| std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn with<T>(&self, work: impl AsyncFnOnce(jetstream::Context) -> T) -> T {
        RUNTIME.block_on(async { work(jetstream::new(async_nats::connect(&self.url).await.unwrap())).await })
    }

    /// It takes the subjects that start with its name.
    pub fn create_stream(&self, name: &str) {
        let config = stream::Config { name: name.into(), subjects: vec![format!("{name}.>")], ..Default::default() };
        self.with(async |jetstream| _ = jetstream.create_stream(config).await.unwrap());
    }

    pub fn delete_streams(&self) -> usize {
        self.with(async |jetstream| {
            let names: Vec<_> = jetstream.stream_names().try_collect().await.unwrap();
            for name in &names {
                jetstream.delete_stream(name).await.unwrap();
            }
            names.len()
        })
    }

    pub fn publish(&self, subject: &str, bodies: impl IntoIterator<Item = String>) {
        self.with(async |jetstream| {
            for body in bodies {
                jetstream.publish(subject.to_owned(), body.into()).await.unwrap().await.unwrap();
            }
        });
    }

    pub fn count(&self, name: &str) -> u64 {
        self.with(async |jetstream| jetstream.get_stream(name).await.unwrap().cached_info().state.messages)
    }
}
