//! Connection parameters in libpq's order of precedence: the URL, the service file, then the `PG…` variables.
//!
//! A misplaced delimiter can move a password into any part of a URL, so no error quotes a value from one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;

/// Where the parameters come from that a URL omits.
#[derive(Clone, Copy, PartialEq)]
pub enum Defaults {
    /// The process's variables and its user's files apply, as in psql.
    Environment,
    /// Only the URL applies, so that a tenant cannot use the operator's credentials.
    Isolated,
}

/// The values of a parameter that this client implements.
enum Supported {
    All,
    Only(&'static [&'static str]),
}

struct Keyword {
    name: &'static str,
    variable: Option<&'static str>,
    supported: Supported,
}

const fn keyword(name: &'static str, variable: Option<&'static str>, supported: Supported) -> Keyword {
    Keyword { name, variable, supported }
}

const ANY: Supported = Supported::All;
const UNSUPPORTED: Supported = Supported::Only(&[]);
const TLS_VERSIONS: Supported = Supported::Only(&["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]);

const KEYWORDS: &[Keyword] = &[
    keyword("service", Some("PGSERVICE"), ANY),
    keyword("host", Some("PGHOST"), ANY),
    keyword("hostaddr", Some("PGHOSTADDR"), ANY),
    keyword("port", Some("PGPORT"), ANY),
    keyword("dbname", Some("PGDATABASE"), ANY),
    keyword("user", Some("PGUSER"), ANY),
    keyword("password", Some("PGPASSWORD"), ANY),
    keyword("passfile", Some("PGPASSFILE"), ANY),
    keyword("options", Some("PGOPTIONS"), ANY),
    keyword("application_name", Some("PGAPPNAME"), ANY),
    keyword("fallback_application_name", None, ANY),
    keyword("connect_timeout", Some("PGCONNECT_TIMEOUT"), ANY),
    keyword("keepalives", None, ANY),
    keyword("keepalives_idle", None, ANY),
    keyword("keepalives_interval", None, ANY),
    keyword("keepalives_count", None, ANY),
    keyword("tcp_user_timeout", None, ANY),
    keyword(
        "target_session_attrs",
        Some("PGTARGETSESSIONATTRS"),
        Supported::Only(&["any", "read-write", "read-only", "primary", "standby", "prefer-standby"]),
    ),
    keyword("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Supported::Only(&["disable", "random"])),
    keyword("channel_binding", Some("PGCHANNELBINDING"), Supported::Only(&["disable", "prefer", "require"])),
    keyword(
        "sslmode",
        Some("PGSSLMODE"),
        Supported::Only(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
    ),
    keyword("sslrootcert", Some("PGSSLROOTCERT"), ANY),
    keyword("sslcert", Some("PGSSLCERT"), ANY),
    keyword("sslkey", Some("PGSSLKEY"), ANY),
    keyword("sslcertmode", Some("PGSSLCERTMODE"), Supported::Only(&["allow", "disable"])),
    keyword("sslsni", Some("PGSSLSNI"), Supported::Only(&["0", "1"])),
    keyword("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), TLS_VERSIONS),
    keyword("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Supported::Only(&["TLSv1.2", "TLSv1.3"])),
    keyword("sslnegotiation", Some("PGSSLNEGOTIATION"), Supported::Only(&["postgres"])),
    keyword("gssencmode", Some("PGGSSENCMODE"), Supported::Only(&["disable", "prefer"])),
    keyword("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Supported::Only(&["3.0"])),
    // These have no effect: text is always exchanged as UTF-8, protocol 3.0 is the lowest, servers no longer
    // compress, and a server that asks for GSSAPI is refused.
    keyword("client_encoding", Some("PGCLIENTENCODING"), ANY),
    keyword("max_protocol_version", Some("PGMAXPROTOCOLVERSION"), Supported::Only(&["3.0", "3.2", "latest"])),
    keyword("sslcompression", Some("PGSSLCOMPRESSION"), ANY),
    keyword("krbsrvname", Some("PGKRBSRVNAME"), ANY),
    keyword("gsslib", Some("PGGSSLIB"), ANY),
    keyword("gssdelegation", Some("PGGSSDELEGATION"), ANY),
    keyword("replication", None, UNSUPPORTED),
    keyword("require_auth", Some("PGREQUIREAUTH"), UNSUPPORTED),
    keyword("requirepeer", Some("PGREQUIREPEER"), UNSUPPORTED),
    keyword("requiressl", Some("PGREQUIRESSL"), UNSUPPORTED),
    keyword("sslcrl", Some("PGSSLCRL"), UNSUPPORTED),
    keyword("sslcrldir", Some("PGSSLCRLDIR"), UNSUPPORTED),
    keyword("sslpassword", None, UNSUPPORTED),
];

const INVALID_URL: &str = "its URL is not valid; a password's @ / ? % must be written as %40 %2F %3F %25";

pub struct Parameters {
    values: BTreeMap<&'static str, Parameter>,
    pub defaults: Defaults,
}

struct Parameter {
    value: String,
    /// How errors refer to it, such as "`sslmode` (PGSSLMODE)".
    label: String,
}

impl Parameters {
    pub fn resolve(url: &str, defaults: Defaults) -> Result<Self> {
        let mut parameters = Self { values: BTreeMap::new(), defaults };
        parameters.add_url(url)?;
        let service = parameters.values.get("service").map(|parameter| parameter.value.clone());
        if let Some(service) = service.or_else(|| parameters.get_variable("PGSERVICE")) {
            ensure!(
                defaults == Defaults::Environment,
                "`service` would read the operator's service file; put the parameters in the tenant's URL"
            );
            parameters.add_service(&service)?;
        }
        for keyword in KEYWORDS {
            if let Some(variable) = keyword.variable
                && let Some(value) = parameters.get_variable(variable)
            {
                parameters.add_default(keyword.name, value, variable);
            }
        }
        parameters.check_support()?;
        Ok(parameters)
    }

    /// An empty value selects the built-in default, as in libpq.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|parameter| parameter.value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn get_integer(&self, name: &str) -> Result<Option<i32>> {
        let parse = |value: &str| value.trim().parse().map_err(|_| anyhow!("{} must be an integer", self.label(name)));
        self.get(name).map(parse).transpose()
    }

    /// Returns the parameter's name and, unless that is the URL, its origin.
    pub fn label(&self, name: &str) -> String {
        self.values.get(name).map_or_else(|| format!("`{name}`"), |parameter| parameter.label.clone())
    }

    pub fn get_variable(&self, variable: &str) -> Option<String> {
        let value = env::var_os(variable).filter(|_| self.defaults == Defaults::Environment)?;
        Some(value.to_string_lossy().into_owned())
    }

    pub fn get_home_file(&self, relative_path: &str) -> Option<PathBuf> {
        env::home_dir().filter(|_| self.defaults == Defaults::Environment).map(|home| home.join(relative_path))
    }

    /// Returns the path that the parameter `name` gives, or else `default` in the home directory.
    pub fn get_path(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| self.get_home_file(default))
    }

    fn set(&mut self, name: &'static str, value: String) {
        self.values.insert(name, Parameter { value, label: format!("`{name}`") });
    }

    fn add_default(&mut self, name: &'static str, value: String, origin: &str) {
        self.values.entry(name).or_insert_with(|| Parameter { value, label: format!("`{name}` ({origin})") });
    }

    /// The syntax is `SCHEME://[USER[:PASSWORD]@][HOST[:PORT][,…]][/DATABASE][?NAME=VALUE[&…]]`. It is not that of
    /// the WHATWG standard, which has one host and gives `+` and `#` a meaning.
    fn add_url(&mut self, url: &str) -> Result<()> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
        let rest = rest.context(INVALID_URL)?;
        let (credentials, rest) =
            rest.split_once('@').filter(|(credentials, _)| !credentials.contains('/')).unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        ensure!(!location.contains('@'), INVALID_URL);
        let (authority, database) = location.split_once('/').unwrap_or((location, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(split_port).collect::<Result<_>>()?;
        for (name, encoded) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ] {
            if !encoded.is_empty() {
                self.set(name, decode(encoded)?);
            }
        }
        for pair in query.split_terminator('&') {
            let (name, value) = pair.split_once('=').context(INVALID_URL)?;
            let name = decode(name)?;
            ensure!(!value.contains('='), "its URL is not valid; a = inside a value must be written as %3D");
            match find_keyword(&name) {
                Some(keyword) => self.set(keyword.name, decode(value)?),
                None if name == "ssl" && value == "true" => self.set("sslmode", "require".to_owned()),
                // An unencoded password may extend as far as that @.
                None if query.contains('@') && credentials.is_empty() => bail!(INVALID_URL),
                None => bail!("its URL has the unknown parameter `{name}`{}", suggest_keyword(&name)),
            }
        }
        Ok(())
    }

    fn add_service(&mut self, service: &str) -> Result<()> {
        let explicit_file = self.get_variable("PGSERVICEFILE").map(PathBuf::from);
        if let Some(path) = &explicit_file {
            ensure!(path.exists(), "the service file {} (PGSERVICEFILE) does not exist", path.display());
        }
        let system_directory = self.get_variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".to_owned());
        let system_file = PathBuf::from(system_directory).join("pg_service.conf");
        for path in explicit_file.or_else(|| self.get_home_file(".pg_service.conf")).into_iter().chain([system_file]) {
            let text = match fs::read_to_string(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                text => text.with_context(|| format!("cannot read the service file {}", path.display()))?,
            };
            let header = format!("[{service}]");
            let mut lines = (1..).zip(text.lines().map(str::trim));
            if !lines.any(|(_, line)| line.starts_with(&header)) {
                continue;
            }
            let section = lines.take_while(|(_, line)| !line.starts_with('['));
            for (line_number, line) in section.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
                let origin = format!("service file {}, line {line_number}", path.display());
                let entry = line.split_once('=').and_then(|(name, value)| Some((find_keyword(name)?, value)));
                let Some((keyword, value)) = entry.filter(|(keyword, _)| keyword.name != "service") else {
                    bail!("{origin}: expected NAME=VALUE with a connection parameter other than `service`");
                };
                self.add_default(keyword.name, value.to_owned(), &origin);
            }
            return Ok(());
        }
        bail!("`service` (or PGSERVICE) names `{service}`, which no service file defines")
    }

    fn check_support(&self) -> Result<()> {
        for keyword in KEYWORDS {
            let (Supported::Only(values), Some(parameter)) = (&keyword.supported, self.values.get(keyword.name)) else {
                continue;
            };
            let Parameter { value, label } = parameter;
            if values.is_empty() {
                ensure!(value.is_empty(), "{label} is not supported; remove it");
            } else {
                ensure!(values.contains(&value.as_str()), "{label} must be one of: {}", values.join(", "));
            }
        }
        Ok(())
    }
}

fn find_keyword(name: &str) -> Option<&'static Keyword> {
    KEYWORDS.iter().find(|keyword| keyword.name == name)
}

fn suggest_keyword(name: &str) -> String {
    crate::suggest::suggest(name, KEYWORDS.iter().map(|keyword| keyword.name))
}

/// Splits `HOST:PORT` or `[IPV6]:PORT`. Either part may be empty.
fn split_port(address: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Ok(address.split_once(':').unwrap_or((address, "")));
    };
    match bracketed.split_once(']') {
        Some((host, "")) if !host.is_empty() => Ok((host, "")),
        Some((host, rest)) if !host.is_empty() => Ok((host, rest.strip_prefix(':').context(INVALID_URL)?)),
        _ => bail!(INVALID_URL),
    }
}

fn decode(encoded: &str) -> Result<String> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|hex| hex != "00" && hex::decode(hex).is_ok());
    ensure!(encoded.split('%').skip(1).all(is_escape), INVALID_URL);
    Ok(percent_decode_str(encoded).decode_utf8().ok().context(INVALID_URL)?.into_owned())
}
