//! `batchbox serve`, and calls of its API.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use ureq::http::Request;

use crate::process::Service;
use crate::race::{Contender, median};
use crate::workload::same_files;
use crate::{batchbox, scratch};

/// The median time that a server takes for Batchbox's contender, from the request to the answer that it has ended.
pub fn time(contender: &Contender, runs: NonZeroUsize) -> Result<Duration> {
    let (server, job, input) = (Server::start()?, batchbox::job_of(contender), Path::new(&contender.workload.input));
    let (tenant, mut text) = (server.empty_tenant("timed", 1)?, fs::read_to_string(job)?);
    for plugin in text.clone().split('"').filter(|quoted| quoted.ends_with(".wasm")) {
        let name = Path::new(plugin).file_stem().context("no name")?.display().to_string();
        tenant.send("POST /plugins", &job.with_file_name(plugin).display().to_string())?;
        text = text.replace(plugin, &name);
    }
    tenant.publish(&text)?;
    // No path may lead out of a tenant's folder, so it gets links to all that the input could name.
    let (name, mut times) = (input.file_name().context("no input")?.display().to_string(), Vec::new());
    for file in fs::read_dir(input.with_file_name(""))? {
        let (path, found) = file.map(|file| (file.path(), file.file_name().display().to_string()))?;
        if found == name || name.strip_prefix('*').is_some_and(|end| found.ends_with(end)) {
            fs::hard_link(path, tenant.path(&found))?;
        }
    }
    for run in 0..runs.get() {
        let (output, started) = (format!("out/{run}"), Instant::now());
        tenant.await_completion(tenant.submit("settle", json!({ "input": name, "output": output }))?)?;
        times.push(started.elapsed());
        ensure!(same_files(&tenant.path(&output), &contender.workload.expected)?, "wrong output from the server");
    }
    Ok(median(&times, |time| *time))
}

pub struct Server {
    process: Service,
    address: String,
    agent: ureq::Agent,
    token: String,
}

/// The platform's operator, acting for one tenant.
#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    server: &'a Server,
    pub name: &'a str,
}

impl Server {
    pub fn start() -> Result<Self> {
        scratch::reset_run()?;
        let config = format!("{}/batchbox.toml", scratch::RUN);
        fs::write(&config, "folder = \"tenants\"")?;
        let command = |words: &[&str]| {
            let mut command = Command::new(batchbox::PROGRAM);
            command.args(words).args([&batchbox::repository(), "--config", &config]);
            command
        };
        let token = String::from_utf8(command(&["token", "create", "--platform"]).output()?.stdout)?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let log = File::create(format!("{}/server.log", scratch::RUN))?;
        let process = Service::start(command(&["serve", "--listen", &address]).stderr(log))?;
        let process = process.listening(|| TcpStream::connect(&address).is_ok())?;
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        Ok(Self { process, address, agent, token: token.trim().to_owned() })
    }

    /// `line` is a method and a path under `/api`.
    fn call(&self, tenant: Option<&str>, line: &str, body: &[u8]) -> Result<Value> {
        let (method, path) = line.split_once(' ').context("no method")?;
        let head = Request::builder().method(method).uri(format!("http://{}/api{path}", self.address));
        let head = tenant.into_iter().fold(head, |head, name| head.header("batchbox-tenant", name));
        let request = head.header("authorization", format!("Bearer {}", self.token));
        let mut response =
            if body.is_empty() { self.agent.run(request.body(())?) } else { self.agent.run(request.body(body)?) }?;
        let answer = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{line}: {answer}");
        Ok(serde_json::from_str(&answer)?)
    }

    fn empty_tenant<'a>(&'a self, name: &'a str, running: u32) -> Result<Tenant<'a>> {
        let quotas = json!({ "running": running, "requests": 100_000 });
        self.call(None, "POST /tenants", json!({ "name": name, "quotas": quotas }).to_string().as_bytes())?;
        Ok(Tenant { server: self, name })
    }

    /// A tenant with the settle sample published, and this file as its `payments.csv`.
    pub fn tenant<'a>(&'a self, name: &'a str, running: u32, input: &str) -> Result<Tenant<'a>> {
        let tenant = self.empty_tenant(name, running)?;
        tenant.send("POST /plugins", "sample-plugins/settle/settle.wasm")?;
        tenant.send("PUT /files/payments.csv", input)?;
        tenant.publish(&fs::read_to_string(batchbox::SAMPLE)?.replace("./settle.wasm", "settle"))?;
        Ok(tenant)
    }

    pub fn resident_mib(&self) -> Result<u64> {
        let output = Command::new("ps").args(["-o", "rss=", "-p", &self.process.0.id().to_string()]).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse::<u64>()? >> 10)
    }
}

impl Tenant<'_> {
    pub fn get(&self, path: &str) -> Result<Value> {
        self.server.call(Some(self.name), &format!("GET {path}"), &[])
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.server.call(Some(self.name), &format!("POST {path}"), body.to_string().as_bytes())
    }

    pub fn send(&self, line: &str, file: &str) -> Result<()> {
        self.server.call(Some(self.name), line, &fs::read(file)?).map(drop)
    }

    pub fn publish(&self, text: &str) -> Result<()> {
        self.post("/jobs", &json!({ "file": "job.toml", "text": text })).map(drop)
    }

    pub fn submit(&self, job: &str, parameters: Value) -> Result<u64> {
        let queued = self.post("/executions", &json!({ "job": job, "parameters": parameters }))?;
        queued["execution"].as_u64().context("no execution")
    }

    /// Its status, once it has ended.
    pub fn outcome(&self, execution: u64) -> Result<Option<String>> {
        let shown = self.get(&format!("/executions/{execution}"))?;
        Ok(shown["status"].as_str().filter(|_| !shown["ended"].is_null()).map(str::to_owned))
    }

    pub fn await_completion(&self, execution: u64) -> Result<()> {
        let started = Instant::now();
        loop {
            match self.outcome(execution)?.as_deref() {
                None => sleep((started.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(10))),
                Some("COMPLETED") => return Ok(()),
                Some(status) => bail!("execution {execution} is {status}"),
            }
        }
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/tenants/{}/{file}", scratch::RUN, self.name)
    }
}
