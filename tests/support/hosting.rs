//! A place with a server, and tenants of it.

use std::fs::File;

use serde_json::Value;

use super::{Background, Outcome, Place, free_port, plugin, wait_until};

pub struct Hosting {
    // It ends before its folder does.
    pub server: Option<Background>,
    pub place: Place,
    pub url: String,
    /// The admin's of the tenant `acme`.
    pub token: String,
    pub more: String,
}

impl Hosting {
    /// The tenant `acme` has these quotas, and the ids 1 to 100 in `in.csv`.
    pub fn new(quotas: &str) -> Self {
        Self::at(Place::new(), quotas, "")
    }

    /// `more` are the server's options.
    pub fn at(place: Place, quotas: &str, more: &str) -> Self {
        let (url, more) = (format!("http://127.0.0.1:{}", free_port()), more.to_owned());
        let mut hosting = Self { server: None, place, url, token: String::new(), more };
        hosting.token = hosting.tenant("acme", quotas);
        hosting.start();
        hosting
    }

    /// Returns its admin's token.
    pub fn tenant(&self, name: &str, quotas: &str) -> String {
        let rate = if quotas.contains("--requests") { "" } else { "--requests 100000" };
        self.place.typed(&format!("tenant create {name} {rate} {quotas}")).exits(0);
        self.place.typed(&format!("file put in.csv in.csv --tenant {name}")).exits(0);
        self.token_for(&format!("--tenant {name}"))
    }

    pub fn token_for(&self, options: &str) -> String {
        let printed = self.place.typed(&format!("token create {options}")).exits(0).stdout;
        assert_eq!(printed.lines().count(), 1);
        printed.trim_end().to_owned()
    }

    pub fn start(&mut self) {
        self.server = Some(self.serve(&self.url));
    }

    /// Its log goes to `server.log`.
    pub fn serve(&self, url: &str) -> Background {
        let log = File::options().create(true).append(true).open(self.place.path("server.log")).unwrap();
        let mut command = self.place.command(&format!("serve --listen {} {}", &url[7..], self.more));
        let server = Background::of(command.env("NO_PROXY", "127.0.0.1").stderr(log));
        wait_until(|| std::net::TcpStream::connect(&url[7..]).is_ok());
        server
    }

    pub fn command(&self, token: &str, line: &str) -> std::process::Command {
        let mut command = self.place.command(&format!("{line} --server {} --json", self.url));
        command.env("BATCHBOX_TOKEN", token);
        command
    }

    /// Runs a command on the server as `acme`'s admin, with `--json`.
    pub fn json(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(&self.token, line))
    }

    /// Pushes test plugins.
    pub fn push(&self, names: &[&str]) -> &Self {
        names.iter().for_each(|name| _ = self.json(&format!("plugin push {:?}", plugin(name))).exits(0));
        self
    }

    /// Publishes a job as [`Place::step`] writes it, with the parameter `n`.
    pub fn publish(&self, lines: &str) -> Outcome {
        self.place.step(lines).edit("job.toml", "[[step]]", "parameters = { n = { default = \"0\" } }\n[[step]]");
        self.json("job publish job.toml")
    }

    /// One of `acme`'s.
    pub fn file(&self, name: &str) -> String {
        self.place.read(&format!(".batchbox/tenants/acme/{name}"))
    }

    /// `line` is a method and a path. Returns the status and the body.
    pub fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let ((method, path), config) = (line.split_once(' ').unwrap(), ureq::Agent::config_builder());
        let agent: ureq::Agent = config.proxy(None).http_status_as_error(false).max_redirects(0).build().into();
        let head = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
        let mut response =
            if body.is_empty() { agent.run(head.body(()).unwrap()) } else { agent.run(head.body(body).unwrap()) }
                .unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    pub fn api(&self, token: &str, line: &str, body: &str) -> (u16, String) {
        self.request(line, &[("authorization", &format!("Bearer {token}"))], body)
    }

    pub fn executions(&self) -> Vec<Value> {
        serde_json::from_str(&self.api(&self.token, "GET /api/executions?limit=1000", "").1).unwrap()
    }

    pub fn count(&self, statuses: &[&str]) -> usize {
        self.executions()
            .iter()
            .filter(|execution| statuses.iter().any(|status| execution["status"] == *status))
            .count()
    }
}
