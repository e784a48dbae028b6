//! The commands on tenants and tokens, and what they show.

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::arguments::Cli;
use super::client::{Client, part};
use super::hosting::{TenantCommand, TokenCommand};
use super::text::table;
use crate::operator::{Deed, Quotas, Tenant, Token, Usage};
use crate::server::api::{NewTenant, NewToken, Secret};

const QUOTAS: [&str; 7] = ["RUNNING", "QUEUED", "MEMORY", "DISK", "UPLOAD", "CPU SHARE", "REQUESTS"];

fn row(name: &str, &Quotas { running, queued, memory, cpu_share, disk, upload, requests }: &Quotas) -> Vec<String> {
    let [memory, disk, upload] = [memory, disk, upload].map(|bytes| ByteSize(bytes).to_string());
    vec![
        name.to_owned(),
        running.to_string(),
        queued.to_string(),
        memory,
        disk,
        upload,
        cpu_share.to_string(),
        requests.to_string(),
    ]
}

pub fn tenant(cli: &Cli, client: &Client, command: &TenantCommand) -> Result<()> {
    let listed = |all: &[Tenant]| {
        table(&[&["TENANT"][..], &QUOTAS].concat(), all.iter().map(|tenant| row(&tenant.name, &tenant.quotas)))
    };
    let one = match command {
        TenantCommand::Create(given) => {
            client.tell("POST /tenants", &NewTenant { name: given.name.clone(), quotas: given.quotas() })?
        }
        TenantCommand::Set(given) => client.tell(&format!("PATCH /tenants/{}", part(&given.name)), &given.quotas())?,
        TenantCommand::List => return cli.print(&client.ask::<Vec<_>>("GET /tenants")?[..], listed),
    };
    cli.print(&one, |one| listed(std::slice::from_ref(one)))
}

pub fn token(cli: &Cli, client: &Client, command: &TokenCommand) -> Result<()> {
    match command {
        TokenCommand::Create { role, label, platform } => {
            let is_platform = client.tenant.is_none() && client.ask::<Token>("GET /me")?.tenant.is_empty();
            ensure!(is_platform || !platform, "only the platform's operator can create one of its tokens");
            ensure!(*platform || !is_platform, "say whose it is, with --tenant NAME or --platform");
            let created: Secret = client.tell("POST /tokens", &NewToken { role: *role, label: label.clone() })?;
            cli.print(&created, |created| format!("{}\n", created.secret))
        }
        TokenCommand::List => cli.print(&client.ask::<Vec<Token>>("GET /tokens")?, |tokens| {
            let row = |Token { id, role, label, created, revoked, .. }: &Token| {
                let revoked = revoked.map(|time| format!("{time:.0}")).unwrap_or_default();
                vec![id.clone(), role.to_string(), label.clone(), format!("{created:.0}"), revoked]
            };
            table(&["ID", "ROLE", "LABEL", "CREATED", "REVOKED"], tokens.iter().map(row))
        }),
        TokenCommand::Revoke { id } => cli
            .print(&client.ask::<Token>(&format!("DELETE /tokens/{}", part(id)))?, |token| {
                format!("{} is revoked\n", token.id)
            }),
    }
}

pub fn usage(Usage { quotas, running, queued, disk, memory, days }: &Usage) -> String {
    let now = [
        "now".to_owned(),
        running.to_string(),
        queued.to_string(),
        ByteSize(*memory).to_string(),
        ByteSize(*disk).to_string(),
    ];
    let days = days.iter().map(|day| {
        vec![day.day.clone(), day.executions.to_string(), day.items.to_string(), format!("{:.1}", day.cpu_seconds)]
    });
    let (quotas, days) = (
        table(&[&[""][..], &QUOTAS].concat(), [row("quota", quotas), now.into()]),
        table(&["DAY", "EXECUTIONS", "ITEMS", "CPU SECONDS"], days),
    );
    format!("{quotas}\n{days}")
}

pub fn deeds(deeds: &[Deed]) -> String {
    table(
        &["TIME", "WHO", "DID"],
        deeds.iter().map(|deed| vec![format!("{:.0}", deed.time), deed.who.clone(), deed.did.clone()]),
    )
}
