//! Connection URLs and `PG…` variables mean what they mean to psql, for jobs and for the repository.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::sql;
use crate::support::{Database, Outcome, Place, SHARED, Server, free_port, wait_until, with_tools};
use Expected::{Connects, Fails, Unsupported};

enum Expected {
    /// Batchbox gets the same session as psql.
    Connects,
    /// psql fails too, and Batchbox's error has this text.
    Fails(&'static str),
    /// Whatever psql does, Batchbox refuses with this text.
    Unsupported(&'static str),
}

/// Variables and a URL, separated by spaces. `{tcp}` is a host and a port, and `{closed}` one where nothing listens.
type Case = (&'static str, Expected);

const ADDRESS_CASES: &[Case] = &[
    ("postgresql://postgres@{tcp}/other", Connects),
    ("postgres://postgres@{tcp}/postgres?dbname=other&application_name=a+b%20c", Connects),
    ("PGHOST=127.0.0.1 PGPORT={port} PGUSER=postgres PGDATABASE=other postgres://", Connects),
    ("PGDATABASE=other PGPORT=1 PGUSER=nobody postgres://postgres@{tcp}/postgres", Connects),
    ("postgres://postgres@/other?host={socket}&port={port}&sslmode=require", Connects),
    ("postgres://postgres@{encoded_socket}:{port}", Connects),
    ("postgres://postgres@no-lookup.invalid:{port}?hostaddr=127.0.0.1", Connects),
    ("postgres://postgres@{closed},{tcp}/other?connect_timeout=5&keepalives_idle=30&tcp_user_timeout=9000", Connects),
    ("postgres://postgres@{tcp},{second}/{failover}?target_session_attrs=read-write", Connects),
    ("PGTARGETSESSIONATTRS=prefer-standby postgres://postgres@{second},{tcp}/{failover}", Connects),
    ("postgres://postgres@{tcp}/{failover}?target_session_attrs=read-write", Fails("`target_session_attrs`")),
    ("postgres://postgres@{tcp},{second}?target_session_attrs=standby", Fails("host 2: it is a writable primary")),
    ("postgres://nobody@{tcp},{second}/postgres", Fails("nobody")),
    ("postgres://postgres@127.0.0.1,127.0.0.1,127.0.0.1?port=1,2", Fails("`port`")),
    ("PGPORT=x postgres://postgres@127.0.0.1", Fails("`port` (PGPORT)")),
    ("postgres://postgres@{tcp}?connect_timeout=soon", Fails("`connect_timeout`")),
    ("postgres://postgres@{tcp}/%zz", Fails("its URL is not valid")),
    ("postgres://?service=prod", Connects),
    ("PGSERVICE=prod PGDATABASE=postgres postgres://", Connects),
    ("PGSERVICE=prod postgres:///postgres", Connects),
    ("HOME=/nonexistent PGSERVICEFILE=.pg_service.conf postgres://?service=prod", Connects),
    ("postgres://postgres@{tcp}?service=typo", Fails("no service file defines")),
    ("postgres://postgres@{tcp}?service=broken", Fails("line 8")),
    ("PGTZ=Asia/Tokyo postgres://postgres@{tcp}", Connects),
    ("postgres://postgres@{tcp}?options=-c%20TimeZone%3DAsia/Kathmandu%20-c%20search_path%3Dx,public", Connects),
    ("PGOPTIONS=--timezone=America/Lima postgres://postgres@{tcp}", Connects),
    ("postgres://postgres@{tcp}?replication=database", Unsupported("`replication` is not supported")),
    ("PGREQUIREAUTH=none postgres://postgres@{tcp}", Unsupported("`require_auth` (PGREQUIREAUTH)")),
    ("postgres://postgres@{tcp}?gssencmode=require", Unsupported("`gssencmode`")),
];

const PASSWORD_CASES: &[Case] = &[
    ("postgres://scram:p%40ss:#@{tcp}/postgres?channel_binding=require", Connects),
    ("PGPASSWORD=p@ss:# postgres://scram@{tcp}/postgres?sslmode=disable", Connects),
    ("postgres://scram@{tcp}/other", Connects),
    ("PGPASSFILE=.pgpass HOME=/nonexistent postgres://legacy@{tcp}/other", Connects),
    ("postgres://scram@{tcp}/postgres", Fails("has no line for this host")),
    ("postgres://scram@{tcp}/other?passfile=public.pgpass", Fails("chmod 600")),
    ("postgres://scram:wrong@{tcp}/other", Fails("password authentication failed")),
    ("postgres://postgres@{tcp}?sslmode=require&channel_binding=require", Fails("`channel_binding`")),
    ("postgres://legacy@{tcp}/other?channel_binding=require", Fails("`channel_binding`")),
];

const TLS_CASES: &[Case] = &[
    ("postgres://postgres@{tcp}?sslmode=verify-full&sslrootcert=root.crt", Connects),
    ("postgres://postgres@{tcp}?sslmode=require&ssl_max_protocol_version=TLSv1.2", Connects),
    ("PGSSLMODE=require postgres://postgres@{tcp}?sslmode=disable", Connects),
    ("postgres://postgres@{tcp}?sslrootcert=unrelated.crt", Connects),
    ("postgres://encrypted@{tcp}/postgres?sslmode=allow", Connects),
    ("postgres://plain@{tcp}/postgres", Connects),
    ("postgres://client@{tcp}/postgres?sslcert=client.crt&sslkey=client.key", Connects),
    ("postgres://postgres@db.invalid:{port}?hostaddr=127.0.0.1&sslmode=verify-ca&sslrootcert=root.crt", Connects),
    ("postgres://postgres@a.wild.invalid:{port}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=root.crt", Connects),
    (
        "postgres://postgres@cn.invalid:{port}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=root.crt",
        Fails("`host`"),
    ),
    ("postgres://client@{tcp}/postgres?sslcert=client.crt&sslkey=public.key", Fails("`sslkey`")),
    ("postgres://encrypted@{tcp}/postgres?sslmode=disable", Fails("no pg_hba.conf entry")),
    ("postgres://postgres@{second}?sslmode=require", Fails("`sslmode`")),
    ("postgres://postgres@{tcp}?sslmode=require&sslrootcert=unrelated.crt", Fails("`sslrootcert`")),
    ("HOME=pinned postgres://postgres@{tcp}?sslmode=require", Fails("`sslrootcert`")),
    ("SSL_CERT_FILE=root.crt postgres://postgres@{tcp}?sslmode=verify-full", Fails("`sslrootcert`")),
    (
        "SSL_CERT_FILE=root.crt postgres://postgres@{tcp}?sslmode=verify-full&sslrootcert=unrelated.crt",
        Fails("`sslrootcert`"),
    ),
    (
        "SSL_CERT_FILE=unrelated.crt postgres://postgres@{tcp}?sslmode=verify-full&sslrootcert=system",
        Fails("`sslrootcert`"),
    ),
    ("postgres://postgres@{tcp}?ssl_mode=verify-full", Fails("`ssl_mode`; did you mean `sslmode`?")),
    ("PGSSLMODE=verify_full postgres://postgres@{tcp}", Fails("`sslmode` (PGSSLMODE)")),
    ("postgres://postgres@{tcp}?sslmode=require&sslrootcert=system", Unsupported("must be verify-full")),
    ("postgres://postgres@{tcp}?sslcrl=root.crl", Unsupported("`sslcrl` is not supported")),
];

/// The server's certificate has X.509 version 1 and only a common name, as the recipe in PostgreSQL's manual gives.
const VERSION_1_CASES: &[Case] = &[
    ("postgres://postgres@{tcp}", Connects),
    ("postgres://scram@{tcp}/other?sslmode=verify-full&sslrootcert=root.crt&channel_binding=require", Connects),
    (
        "postgres://postgres@localhost:{port}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=root.crt",
        Fails("`host`"),
    ),
    ("postgres://postgres@{tcp}?sslmode=verify-ca&sslrootcert=unrelated.crt", Fails("`sslrootcert`")),
];

const SELF_SIGNED_CASES: &[Case] = &[
    ("postgres://postgres@{tcp}?sslmode=verify-full&sslrootcert=self.crt", Connects),
    ("postgres://postgres@{tcp}?sslmode=verify-ca&sslrootcert=root.crt", Fails("`sslrootcert`")),
];

/// It runs in the data directory. The unrelated root has the same name as the real one.
const CREATE_CERTIFICATES: &str = r#"set -e
    key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    self_sign() { openssl req -x509 $key -days 2 -subj "/CN=$2" -keyout $1.key -out $1.crt; }
    sign() {
        name=$1; subject=$2; shift 2
        openssl req -new $key -subj "/CN=$subject" -keyout $name.key |
            openssl x509 -req -days 2 -CA root.crt -CAkey root.key -out $name.crt "$@"
    }
    self_sign root root; self_sign unrelated root; self_sign self 127.0.0.1
    echo 'subjectAltName = IP:127.0.0.1, DNS:*.wild.invalid' >extensions
    sign server cn.invalid -extfile extensions; sign version1 127.0.0.1; sign client client
    printf '%s\n' 'local all all trust' 'host all postgres all trust' 'host all scram all scram-sha-256' \
        'host all legacy all md5' 'hostssl all encrypted all trust' 'hostnossl all plain all trust' \
        'hostssl all client all cert' >pg_hba.conf"#;

const CREATE_ROLES: &str = "SET password_encryption = 'scram-sha-256'; CREATE USER scram SUPERUSER PASSWORD 'p@ss:#';
    SET password_encryption = 'md5'; CREATE USER legacy SUPERUSER PASSWORD 'old';
    CREATE USER encrypted SUPERUSER; CREATE USER plain SUPERUSER; CREATE USER client SUPERUSER";

const DESCRIBE_SESSION: &str = "SELECT concat_ws(' ', current_user, current_database(), current_setting('port'),
    inet_client_addr(), ssl, version, client_dn, current_setting('TimeZone'), current_setting('search_path'),
    nullif(nullif(current_setting('application_name'), 'psql'), 'batchbox')) AS session
    FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

static PSQL: LazyLock<PathBuf> = LazyLock::new(|| {
    Outcome::of(with_tools("postgres").args(["sh", "-c", "command -v psql"])).exits(0).stdout.trim_end().into()
});

struct Fixture {
    server: Server,
    admin: Database,
    /// It is also the home directory. Its `ledger` is the second host's database of the name `{failover}`.
    place: Place,
}

impl Fixture {
    fn create() -> Self {
        let server = Server::start(&["unix_socket_directories = '.'"]);
        let admin = Database::at(format!("postgres://postgres@127.0.0.1:{}/postgres?sslmode=disable", server.port));
        let (place, second) = Place::with_repository(None).with_ledger(true, "");
        admin.run(&format!(
            "COPY (SELECT WHERE false) TO PROGRAM $script${CREATE_CERTIFICATES}$script$; {CREATE_ROLES}"
        ));
        admin.run("CREATE DATABASE other");
        admin.run(&format!("CREATE DATABASE {}", second.name()));
        admin.run(&format!("ALTER DATABASE {} SET default_transaction_read_only = on", second.name()));
        let read_file = |name: &str| admin.run(&format!("SELECT pg_read_file('{name}')"));
        let passwords = format!("# note\n127.0.0.1:{}:other:scram:p@ss\\:#\n*:*:*:legacy:old\n", server.port);
        let services = format!(
            "[prod]\nhost=127.0.0.1\nport={}\n# note\ndbname=other\nuser=postgres\n[broken]\nhots=x\n",
            server.port
        );
        for (name, text, mode) in [
            ("root.crt", read_file("root.crt"), 0o644),
            ("self.crt", read_file("self.crt"), 0o644),
            ("unrelated.crt", read_file("unrelated.crt"), 0o644),
            ("pinned/.postgresql/root.crt", read_file("unrelated.crt"), 0o644),
            ("client.crt", read_file("client.crt"), 0o644),
            ("client.key", read_file("client.key"), 0o600),
            ("public.key", read_file("client.key"), 0o644),
            (".pgpass", passwords.clone(), 0o600),
            ("public.pgpass", passwords, 0o644),
            (".pg_service.conf", services, 0o644),
        ] {
            fs::set_permissions(place.write(name, text).path(name), Permissions::from_mode(mode)).unwrap();
        }
        place.step(&sql("batchlet", &format!("writes = false, query = {DESCRIBE_SESSION:?}")));
        let fixture = Self { server, admin, place };
        fixture.admin.run("ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
        fixture.admin.run("ALTER SYSTEM SET ssl = on");
        fixture
    }

    fn use_server_certificate(&self, name: &str) {
        self.admin.run(&format!("ALTER SYSTEM SET ssl_key_file = '{name}.key'"));
        self.admin.run(&format!("ALTER SYSTEM SET ssl_cert_file = '{name}.crt'"));
        self.admin.run("SELECT pg_reload_conf()");
        wait_until(|| self.admin.run("SHOW ssl_cert_file") == format!("{name}.crt"));
    }

    fn expand_case(&self, case: &str) -> String {
        let socket_directory =
            if case.contains("socket}") { self.admin.run("SHOW data_directory") } else { String::new() };
        case.replace("{tcp}", "127.0.0.1:{port}")
            .replace("{port}", &self.server.port.to_string())
            .replace("{closed}", &format!("127.0.0.1:{}", free_port()))
            .replace("{second}", &format!("127.0.0.1:{}", SHARED.port))
            .replace("{failover}", self.place.ledger.as_ref().unwrap().name())
            .replace("{encoded_socket}", &socket_directory.replace('/', "%2F"))
            .replace("{socket}", &socket_directory)
    }

    /// Runs `command` with only the `variables` of a case, of all that could affect a connection.
    fn run_with_variables(&self, command: &mut Command, variables: &[&str]) -> Outcome {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG") || name.starts_with("SSL_")) {
            command.env_remove(name);
        }
        command.current_dir(self.place.path("")).env("HOME", self.place.path(""));
        Outcome::of(command.envs(variables.iter().map(|variable| variable.split_once('=').unwrap())))
    }

    fn run_batchbox(&self, line: &str, variables: &[&str]) -> Outcome {
        self.run_with_variables(&mut self.place.command(line), variables)
    }

    /// The operator's variables and files give each of these URLs a way in, which a tenant's binding must not use.
    fn check_tenant_isolation(&self) {
        let variables =
            ["PGPASSWORD=p@ss:#", "PGUSER=postgres", "PGHOST=127.0.0.1", "PGSSLCERT=client.crt", "PGSSLKEY=client.key"];
        self.run_batchbox("tenant create acme", &[]).exits(0);
        for (url, cause) in [
            ("postgres://scram@{tcp}/other", "the server requires a password"),
            ("postgres://client@{tcp}/other", "certificate"),
            ("postgres://{tcp}/other", "must name its `user`"),
            ("postgres://postgres@:{port}/other", "must name its `host`"),
            ("postgres://?service=prod", "the operator's service file"),
        ] {
            let url = self.expand_case(url);
            self.place.write("tenant.toml", format!("[tenants.acme]\ndatabases = {{ ledger = {url:?} }}"));
            self.run_batchbox(&format!("check job.toml --database ledger={url}"), &variables).exits(0);
            self.run_batchbox("check job.toml --config tenant.toml --tenant acme", &variables).refuses(cause);
        }
    }

    fn check_cases(&self, cases: &[Case]) {
        for (case, expected) in cases {
            let case = self.expand_case(case);
            println!("{case}");
            let words: Vec<_> = case.split(' ').collect();
            let (url, variables) = words.split_last().unwrap();
            let run_psql = |sql| self.run_with_variables(Command::new(&*PSQL).args(["-XAtwc", sql, url]), variables);
            match expected {
                Connects => {
                    let line = format!("run job.toml --new --json --database 'ledger={url}' --repository '{url}'");
                    let outcome = self.run_batchbox(&line, variables).completes();
                    // The repository is where psql connects if the last execution there is this one.
                    let oracle = run_psql(&format!(
                        "SELECT session, (SELECT max(id) FROM batchbox_repository.execution) FROM ({DESCRIBE_SESSION}) s"
                    ));
                    let session = outcome.json["steps"][0]["published"]["session"].as_str().unwrap();
                    assert_eq!(format!("{session}|{}\n", outcome.json["execution"]), oracle.exits(0).stdout);
                }
                Fails(text) | Unsupported(text) => {
                    if matches!(expected, Fails(_)) {
                        run_psql("SELECT 1").exits(2);
                    }
                    self.run_batchbox(&format!("check job.toml --database 'ledger={url}'"), variables).refuses(text);
                    self.run_batchbox(&format!("list --repository '{url}'"), variables).refuses(text);
                }
            }
        }
    }
}

#[test]
fn urls_and_variables_behave_as_in_psql_or_are_refused_by_name() {
    let fixture = Fixture::create();
    fixture.use_server_certificate("server");
    for cases in [ADDRESS_CASES, PASSWORD_CASES, TLS_CASES] {
        fixture.check_cases(cases);
    }
    // psql knows sslrootcert=system only from version 16 on.
    let url = fixture.expand_case("postgres://postgres@{tcp}?sslrootcert=system");
    let line = format!("run job.toml --new --database 'ledger={url}' --repository '{url}'");
    fixture.run_batchbox(&line, &["SSL_CERT_FILE=root.crt"]).completes();

    fixture.check_tenant_isolation();

    fixture.use_server_certificate("version1");
    fixture.check_cases(VERSION_1_CASES);
    fixture.use_server_certificate("self");
    fixture.check_cases(SELF_SIGNED_CASES);
}

#[test]
fn a_read_only_server_is_named_as_the_cause() {
    let (place, ledger) = Place::new().with_ledger(true, super::TABLE);
    ledger.set_default("default_transaction_read_only", "on");
    place.step(super::INSERTS).run().fails("the server is read-only");
}
