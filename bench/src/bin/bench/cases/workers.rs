//! Partitions on workers against those of one process, and what their commits cost the repository.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::Bench;
use super::scaling::{pinned, scored};
use crate::postgres::Postgres;
use crate::process::Service;
use crate::race::Contender;
use crate::workload::Workload;
use crate::{batchbox, scratch};

pub fn run(bench: &Bench) -> Result<String> {
    let (workload, server) = (Workload::of(3_000_000)?, Postgres::start()?);
    let (_nats, url) = nats()?;
    let (repository, nats) = (format!("--repository={}", server.url()), format!("--nats={url}"));
    let config = format!("{}/pools.toml", scratch::FOLDER);
    std::fs::write(&config, "pools = { one = 64, two = 64 }")?;
    let worker = |core, pools| {
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", core, batchbox::PROGRAM, "worker", "--pool", pools, &repository, &nats]);
        Service::start(command.stderr(Stdio::null()))
    };
    // Each pool stands for a fleet of its own, and an idle worker takes no time from the others.
    let _workers = [worker("0", "one")?, worker("0", "two")?, worker("1", "two")?];
    let contender = |settings, pool, is_remote: bool| {
        let job =
            batchbox::written(&workload, settings, |step| format!("{}partitions = 8\npool = {pool:?}", scored(step)))?;
        let own = job.arguments.iter().filter(|argument| **argument != batchbox::repository()).cloned();
        let shared = [repository.clone(), format!("--config={config}"), "--new".to_owned()];
        let arguments = own.chain(shared).chain(is_remote.then(|| nats.clone())).collect();
        let contender = pinned(Contender { arguments, ..job }, "0,1");
        contender.run().map(|_| contender)
    };
    let contenders = [
        contender("8 partitions in one process, two cores", "two", false)?,
        contender("on two workers of one core", "two", true)?,
        contender("on one worker of one core", "one", true)?,
    ];
    Ok(format!("{}\n\n{}", bench.compare(&contenders)?, load(&server, &contenders[1])?))
}

fn nats() -> Result<(Service, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new("nats-server");
    command.args(["-js", "-a", "127.0.0.1", "-p", &address.port().to_string(), "-sd", scratch::FOLDER]);
    let service = Service::start(command.stderr(Stdio::null()))?;
    Ok((service.listening(|| TcpStream::connect(address).is_ok())?, format!("nats://{address}")))
}

/// All that the server does during one run, the execution's owner included, per commit of a worker.
fn load(server: &Postgres, contender: &Contender) -> Result<String> {
    let figures = || {
        let sql = "SELECT sum(writes), pg_current_wal_lsn() - '0/0' FROM batchbox_repository.part_execution";
        let row: Vec<f64> = server.run(sql)?.trim().split('|').map(str::parse).collect::<Result<_, _>>()?;
        anyhow::Ok([row[0], row[1], server.cpu()?.as_secs_f64()])
    };
    let (before, seconds) = (figures()?, contender.run()?.wall.as_secs_f64());
    sleep(Duration::from_millis(100));
    let after = figures()?;
    let [commits, wal, cpu] = [0, 1, 2].map(|index| after[index] - before[index]);
    Ok(format!(
        "| commits a second, each worker | PostgreSQL's CPU ms a commit | WAL bytes a commit |\n\
         | ---: | ---: | ---: |\n| {:.1} | {:.2} | {:.0} |",
        commits / seconds / 2.0,
        cpu * 1e3 / commits,
        wal / commits
    ))
}
