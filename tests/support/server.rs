//! Real PostgreSQL servers, and a proxy that loses or holds back their answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use super::{Database, ROOT, with_tools};

/// It ends with this process at the latest.
pub struct Server {
    pub port: u16,
    script: Child,
}

/// For the tests that leave the server itself alone.
pub static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(&["max_connections = 500"]));

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// One below those that the system hands out, so that no client takes it during a restart.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..30_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

impl Server {
    pub fn start(settings: &[&str]) -> Self {
        let (port, mut script) = (free_port(), with_tools("postgres"));
        script.arg(ROOT.join("scripts/postgres")).arg(port.to_string()).arg("fsync = off").args(settings);
        let mut server = Self { port, script: script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap() };
        server.await_ready();
        server
    }

    fn await_ready(&mut self) {
        assert_eq!(
            BufReader::new(self.script.stdout.as_mut().unwrap())
                .lines()
                .next()
                .expect("PostgreSQL did not start")
                .unwrap(),
            "ready"
        );
    }

    pub fn crash_and_restart(&mut self) {
        writeln!(self.script.stdin.as_mut().unwrap()).unwrap();
        self.await_ready();
    }

    /// Returns the name of a locale with the currency of `source`, such as `de_DE`, and compiles it on first use.
    pub fn install_monetary_locale(&self, source: &str) -> String {
        static LOCK: Mutex<()> = Mutex::new(());
        let _guard = LOCK.lock();
        let name = format!("{source}.UTF-8");
        // The other categories are omitted because they compile slowly, which makes localedef exit with 1.
        let definition = format!(r#"LC_MONETARY\ncopy "{source}"\nEND LC_MONETARY\n"#);
        let compile = format!("printf '{definition}' | localedef --force --quiet --charmap UTF-8 ../{name}");
        let exists = format!("test -e ../{name}/LC_MONETARY");
        Database::at(format!("postgres://postgres@127.0.0.1:{}/postgres", self.port))
            .run(&format!("COPY (SELECT WHERE false) TO PROGRAM $${exists} || {compile}; {exists}$$"));
        name
    }

    /// A new, empty one.
    pub fn database(&self) -> Database {
        let (name, server) =
            (format!("test_{:x}", fastrand::u64(..)), format!("postgres://postgres@127.0.0.1:{}", self.port));
        Database::at(format!("{server}/postgres")).run(&format!("CREATE DATABASE {name}"));
        Database::at(format!("{server}/{name}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script.stdin = None;
        _ = self.script.wait();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The connection breaks before the server gets the message.
    Unsent,
    /// The client's end breaks after the server has answered.
    Unanswered,
    /// The answer never comes, and neither end hears of anything more.
    Held,
}

pub struct Proxy {
    pub url: String,
    struck: Arc<AtomicBool>,
}

impl Proxy {
    /// Strikes once, at the `nth` message to the database that holds `text`.
    pub fn new(database: &Database, mishap: Mishap, nth: usize, text: &'static str) -> Self {
        let ((listener, port), address) = (listen(), database.url.split(['@', '/']).nth(3).unwrap().to_owned());
        let (url, struck, seen) = (
            database.url.replace(&address, &format!("127.0.0.1:{port}")),
            Arc::<AtomicBool>::default(),
            Arc::<AtomicUsize>::default(),
        );
        let proxy = Self { url, struck: struck.clone() };
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let (server, muted) = (TcpStream::connect(&address).unwrap(), Arc::<AtomicBool>::default());
                let [(client, to_client), (server, to_server)] =
                    [client, server].map(|end| (end.try_clone().unwrap(), end));
                let (seen, mutes, [unsent, answered]) = (seen.clone(), muted.clone(), [struck.clone(), struck.clone()]);
                pump(client, to_server, move |bytes| {
                    if bytes.is_empty() {
                        return (!mutes.load(SeqCst)).then_some(false);
                    }
                    let strikes = bytes.windows(text.len()).any(|part| part == text.as_bytes())
                        && seen.fetch_add(1, SeqCst) + 1 == nth;
                    let lost = strikes && mishap == Mishap::Unsent;
                    unsent.fetch_or(lost, SeqCst);
                    mutes.fetch_or(strikes && !lost, SeqCst);
                    Some(!lost)
                });
                pump(server, to_client, move |bytes| match muted.load(SeqCst) {
                    true => {
                        answered.store(true, SeqCst);
                        (mishap != Mishap::Held).then_some(false)
                    }
                    false => Some(!bytes.is_empty()),
                });
            }
        });
        proxy
    }

    pub fn has_struck(&self) -> bool {
        self.struck.load(SeqCst)
    }
}

/// `decide` gets each message, and an empty one at the end. It says to pass it on, to hang up, or neither.
fn pump(mut from: TcpStream, mut to: TcpStream, decide: impl Fn(&[u8]) -> Option<bool> + Send + 'static) {
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            match decide(&buffer[..length]) {
                Some(true) if to.write_all(&buffer[..length]).is_ok() => {}
                Some(_) => return drop(to.shutdown(Shutdown::Both)),
                None if length == 0 => return,
                None => {}
            }
        }
    });
}
