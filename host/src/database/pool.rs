//! A database that the operator has bound, and its connections.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use batchbox_items::{Chunk, Error};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use super::connection::{Connection, Engine};
use super::postgres::Postgres;
use super::sqlite::{Sqlite, Turns};
use super::transaction::Writer;
use super::{Arguments, Dialect, Failed, LOST, Statement, Terms};
use crate::address::Address;
use crate::lock;
use crate::pgwire::Config;

/// How long a server that has never answered may take to come up.
const FIRST_WAIT: Duration = Duration::from_secs(2);

pub struct Database {
    pub name: String,
    place: Place,
    /// One for each connection that may be in use.
    permits: Arc<Semaphore>,
    /// A writer holds its connection while its listeners and other stages read, and a read waits for no second
    /// connection. So there is one permit fewer for writers, which rules out a deadlock.
    writer_permits: Arc<Semaphore>,
    pub max_writer_count: usize,
    /// Each with the scope of its pool. None is inside a transaction.
    idle: Mutex<Vec<(Arc<str>, Connection)>>,
}

enum Place {
    Postgres { config: Box<Config>, has_answered: AtomicBool },
    Sqlite { path: PathBuf, turns: Arc<tokio::sync::Mutex<Turns>> },
}

/// The connections of one step. Whatever its plugins leave in them, no other step meets it.
#[derive(Clone)]
pub struct Pool {
    pub database: Arc<Database>,
    scope: Arc<str>,
}

/// Dropping it closes the connection, which ends its transaction.
pub struct Borrowed {
    pub connection: Connection,
    _permit: OwnedSemaphorePermit,
    _writer_permit: Option<OwnedSemaphorePermit>,
    turn: Option<OwnedMutexGuard<Turns>>,
}

impl Database {
    pub fn new(name: &str, address: Address, connections: usize) -> Result<Self> {
        let place = match address {
            Address::Postgres(url) => Place::Postgres { config: Box::new(url.resolve()?), has_answered: false.into() },
            Address::Sqlite(path) => Place::Sqlite { path, turns: Arc::default() },
        };
        let max_writer_count = connections - 1;
        Ok(Self {
            name: name.to_owned(),
            place,
            permits: Arc::new(Semaphore::new(connections)),
            writer_permits: Arc::new(Semaphore::new(max_writer_count)),
            max_writer_count,
            idle: Mutex::default(),
        })
    }

    pub fn dialect(&self) -> Dialect {
        if self.file().is_some() { Dialect::Sqlite } else { Dialect::Postgres }
    }

    pub fn file(&self) -> Option<&Path> {
        if let Place::Sqlite { path, .. } = &self.place { Some(path) } else { None }
    }

    pub fn pool(self: &Arc<Self>, scope: &str) -> Pool {
        Pool { database: self.clone(), scope: scope.into() }
    }

    /// Closes the idle connections of one scope, or all.
    pub fn close(&self, scope: Option<&str>) {
        lock(&self.idle).retain(|(of, _)| scope.is_some_and(|scope| **of != *scope));
    }

    /// Connects to a server, and hangs up. A file may be for the job to create.
    pub fn probe(&self) -> Result<(), Error> {
        if self.file().is_none() { self.connect(false).map(drop) } else { Ok(()) }
    }

    /// The same whatever URL leads to it. A replica or a physical copy has that of its origin.
    pub fn fingerprint(&self) -> Result<String, Error> {
        if let Some(path) = self.file() {
            return Ok(path.display().to_string());
        }
        let ask = "SELECT system_identifier || ' ' || current_database() FROM pg_control_system()";
        let (ask, none) = (Statement::one(ask, Dialect::Postgres)?, Chunk::default());
        let mut connection = self.connect(false)?;
        connection.control("", &Terms::of_host())?;
        let rows = connection.query(&ask, &Arguments::new(&ask, &none, &none)?, usize::MAX)?;
        Ok(rows.items.columns[0].get(0).to_string())
    }

    fn connect(&self, creates: bool) -> Result<Connection, Error> {
        let engine = match &self.place {
            Place::Sqlite { path, .. } => Sqlite::open(path, creates).map(Box::new).map(Engine::Sqlite),
            Place::Postgres { config, has_answered } => {
                let began = Instant::now();
                loop {
                    match Postgres::connect(config) {
                        Err(Failed(error)) if error.is(LOST) && !has_answered.load(SeqCst) => {
                            if began.elapsed() > FIRST_WAIT {
                                break Err(Failed(Error { kind: "io.database".to_owned(), ..error }));
                            }
                            std::thread::sleep(FIRST_WAIT / 10);
                        }
                        connected => {
                            break connected
                                .inspect(|_| has_answered.store(true, SeqCst))
                                .map(Box::new)
                                .map(Engine::Postgres);
                        }
                    }
                }
            }
        };
        engine.map(Connection::new).map_err(|Failed(error)| Error {
            message: format!("cannot connect to the database {}: {}", self.name, error.message),
            ..error
        })
    }
}

impl Pool {
    /// Waits until a connection is free.
    pub(super) async fn borrow(&self, writer: Option<&Writer>) -> Result<Borrowed, Error> {
        let writes = writer.is_some();
        let database = &self.database;
        let turn = match &database.place {
            Place::Sqlite { turns, .. } if writes => Some(Turns::take(turns.clone()).await),
            _ => None,
        };
        let _writer_permit = if writes { Some(database.writer_permits.clone().acquire_owned().await?) } else { None };
        let _permit = database.permits.clone().acquire_owned().await?;
        // One of another scope is closed, which keeps the count within the permits.
        let found = {
            let mut idle = lock(&database.idle);
            let index = idle.iter().rposition(|(scope, _)| *scope == self.scope).or((!idle.is_empty()).then_some(0));
            index.map(|index| idle.remove(index)).filter(|(scope, _)| *scope == self.scope)
        };
        let mut connection = match found {
            Some((_, connection)) => connection,
            None => database.connect(writes)?,
        };
        if let (Some(writer), Engine::Postgres(postgres)) = (writer, &mut connection.engine) {
            postgres.requires_exactly_once = writer.requires_exactly_once;
            postgres
                .control("", &Terms::of_host())
                .and_then(|()| postgres.find_guarded())
                .map_err(|Failed(error)| error)?;
        }
        Ok(Borrowed { connection, _permit, _writer_permit, turn })
    }

    /// Only for a connection whose COMMIT or ROLLBACK has succeeded.
    pub(super) fn give_back(&self, Borrowed { connection, _permit, _writer_permit, turn }: Borrowed) {
        lock(&self.database.idle).push((self.scope.clone(), connection));
        turn.into_iter().for_each(Turns::end);
    }

    /// When one connection is lost, the idle ones most likely are too.
    pub(super) fn distrust(&self) {
        self.database.close(None);
    }

    pub fn close(&self) {
        self.database.close(Some(&self.scope));
    }
}
