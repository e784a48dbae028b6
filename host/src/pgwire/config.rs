//! Validated connection parameters.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::parameters::{Defaults, Parameters};
use super::socket::TcpOptions;
use super::tls::TlsConfig;

/// libpq would wait for ever.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Config {
    pub(super) hosts: Vec<Host>,
    pub(super) shuffles_hosts: bool,
    pub(super) user: String,
    pub(super) database: String,
    pub(super) password: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    /// The other parameters of the startup message.
    pub(super) startup_parameters: Vec<(&'static str, String)>,
    /// It applies to each address separately.
    pub(super) connect_timeout: Duration,
    pub(super) session_target: SessionTarget,
    pub(super) channel_binding: ChannelBindingMode,
    pub(super) tcp: TcpOptions,
    pub(super) tls: TlsConfig,
}

pub(super) struct Host {
    /// A host name, an IP address, or the absolute path of a socket's directory.
    pub name: String,
    /// The `hostaddr`, which replaces the lookup of `name`.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// The `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SessionTarget {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChannelBindingMode {
    Disable,
    Prefer,
    Require,
}

impl Config {
    pub fn resolve(url: &str, defaults: Defaults) -> Result<Self> {
        let parameters = Parameters::resolve(url, defaults)?;
        let user = match parameters.get("user") {
            Some(user) => user.to_owned(),
            None if defaults == Defaults::Isolated => return Err(anyhow!("a tenant's URL must name its `user`")),
            None => whoami::username().context("the process's user has no name; set `user` in the URL")?,
        };
        Ok(Self {
            hosts: list_hosts(&parameters)?,
            shuffles_hosts: parameters.get("load_balance_hosts") == Some("random"),
            database: parameters.get("dbname").unwrap_or(&user).to_owned(),
            user,
            password: parameters.get("password").map(str::to_owned),
            password_file: parameters.get_path("passfile", ".pgpass"),
            startup_parameters: list_startup_parameters(&parameters),
            connect_timeout: match parameters.get_integer("connect_timeout")? {
                None => DEFAULT_CONNECT_TIMEOUT,
                Some(..=0) => Duration::from_secs(u32::MAX.into()),
                Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
            },
            session_target: match parameters.get("target_session_attrs") {
                Some("read-write") => SessionTarget::ReadWrite,
                Some("read-only") => SessionTarget::ReadOnly,
                Some("primary") => SessionTarget::Primary,
                Some("standby") => SessionTarget::Standby,
                Some("prefer-standby") => SessionTarget::PreferStandby,
                _ => SessionTarget::Any,
            },
            channel_binding: match parameters.get("channel_binding") {
                Some("disable") => ChannelBindingMode::Disable,
                Some("require") => ChannelBindingMode::Require,
                _ => ChannelBindingMode::Prefer,
            },
            tcp: TcpOptions::from_parameters(&parameters)?,
            tls: TlsConfig::from_parameters(&parameters)?,
        })
    }
}

/// Linux distributions build libpq with the first directory, and other builds have the second.
pub(super) fn get_default_socket_directory() -> &'static str {
    const DISTRIBUTION_DIRECTORY: &str = "/var/run/postgresql";
    if Path::new(DISTRIBUTION_DIRECTORY).is_dir() { DISTRIBUTION_DIRECTORY } else { "/tmp" }
}

fn list_hosts(parameters: &Parameters) -> Result<Vec<Host>> {
    let get_list = |name| parameters.get(name).map_or_else(Vec::new, |list| list.split(',').collect());
    let names = get_list("host");
    let addresses = get_list("hostaddr");
    let ports = get_list("port");
    let host_count = names.len().max(addresses.len()).max(1);
    ensure!(
        names.is_empty() || addresses.is_empty() || names.len() == addresses.len(),
        "{} and {} must have the same number of entries",
        parameters.label("host"),
        parameters.label("hostaddr")
    );
    ensure!(
        ports.len() <= 1 || ports.len() == host_count,
        "{} must have one entry, or one for each host",
        parameters.label("port")
    );
    let build_host = |index: usize| {
        let address_text = addresses.get(index).copied().filter(|address| !address.is_empty());
        let address = address_text.map(str::parse).transpose();
        let address = address.map_err(|_| anyhow!("{} must be an IP address", parameters.label("hostaddr")))?;
        let name = names.get(index).copied().filter(|name| !name.is_empty()).or(address_text);
        ensure!(name.is_some() || parameters.defaults == Defaults::Environment, "a tenant's URL must name its `host`");
        let name = name.unwrap_or(get_default_socket_directory());
        ensure!(!name.starts_with('@'), "{} is an abstract socket, which is not supported", parameters.label("host"));
        let port = match ports.get(index).or(ports.first()).map(|port| port.trim()) {
            None | Some("") => Some(5432),
            Some(port) => port.parse().ok().filter(|&port| port > 0),
        };
        let port = port.with_context(|| format!("{} must be from 1 to 65535", parameters.label("port")))?;
        Ok(Host { name: name.to_owned(), address, port })
    };
    (0..host_count).map(build_host).collect()
}

/// PgBouncer refuses all but a few startup parameters, so Batchbox adds none that psql would not send.
fn list_startup_parameters(parameters: &Parameters) -> Vec<(&'static str, String)> {
    let application_name =
        parameters.get("application_name").or(parameters.get("fallback_application_name")).unwrap_or("batchbox");
    let mut startup = vec![("client_encoding", "UTF8".to_owned()), ("application_name", application_name.to_owned())];
    startup.extend(parameters.get("options").map(|options| ("options", options.to_owned())));
    for (name, variable) in [("datestyle", "PGDATESTYLE"), ("timezone", "PGTZ"), ("geqo", "PGGEQO")] {
        let value = parameters.get_variable(variable).filter(|value| !value.eq_ignore_ascii_case("default"));
        startup.extend(value.map(|value| (name, value)));
    }
    startup
}
