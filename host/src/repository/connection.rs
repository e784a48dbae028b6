//! The pool and the transactions on which the repository's queries run.
//!
//! Queries and rows are sqlx's. So is the driver for SQLite, while PostgreSQL uses the same client as jobs do.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, TryStreamExt};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyPool, Either, Execute, Executor, Result, SqlStr};

use super::postgres::{PostgresPool, PostgresTransaction, Query, QueryOutput};

#[derive(Clone)]
pub enum Pool {
    Sqlite(AnyPool),
    Postgres(Arc<PostgresPool>),
}

/// Dropping it rolls it back. As with sqlx's type, queries run on the connection to which it dereferences.
pub struct Transaction(Connection);

pub enum Connection {
    Sqlite(sqlx::Transaction<'static, Any>),
    Postgres(PostgresTransaction),
}

impl Pool {
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction(match self {
            Self::Sqlite(pool) => Connection::Sqlite(pool.begin().await?),
            Self::Postgres(pool) => Connection::Postgres(pool.begin().await?),
        }))
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close(),
        }
    }
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Connection::Sqlite(transaction) => transaction.commit().await,
            Connection::Postgres(transaction) => transaction.commit().await,
        }
    }

    pub async fn rollback(self) -> Result<()> {
        match self.0 {
            Connection::Sqlite(transaction) => transaction.rollback().await,
            Connection::Postgres(transaction) => transaction.rollback().await,
        }
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

type ResultStream<'e> = BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>>>;

fn stream_output<'e>(output: impl Future<Output = Result<QueryOutput>> + Send + 'e) -> ResultStream<'e> {
    let list_results = |QueryOutput { rows, result }| {
        stream::iter(rows.into_iter().map(Either::Right).chain([Either::Left(result)]).map(Ok))
    };
    Box::pin(stream::once(output).map_ok(list_results).try_flatten())
}

/// Implements what sqlx requires of an executor, given its `run_query`.
macro_rules! implement_executor {
    ($name:ident, $executor:ty) => {
        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(stringify!($name))
            }
        }

        impl<'c> Executor<'c> for $executor {
            type Database = Any;

            fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> ResultStream<'e>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                self.run_query(query)
            }

            /// It reads all results, because an error can follow the first row.
            fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                let rows = self.fetch_all(query);
                Box::pin(async move { Ok(rows.await?.into_iter().next()) })
            }

            fn prepare_with<'e>(self, _: SqlStr, _: &'e [AnyTypeInfo]) -> BoxFuture<'e, Result<AnyStatement>>
            where
                'c: 'e,
            {
                let reason = "the repository uses no prepared statements, which a pooler would not keep";
                Box::pin(std::future::ready(Err(sqlx::Error::InvalidArgument(reason.to_owned()))))
            }
        }
    };
}

implement_executor!(Pool, &'c Pool);
implement_executor!(Connection, &'c mut Connection);

impl Pool {
    fn run_query<'e, 'q: 'e>(&'e self, query: impl Execute<'q, Any> + 'q) -> ResultStream<'e> {
        match self {
            Self::Sqlite(pool) => pool.fetch_many(query),
            Self::Postgres(pool) => stream_output(pool.run_query(Query::new(query))),
        }
    }
}

impl Connection {
    fn run_query<'e, 'q: 'e>(&'e mut self, query: impl Execute<'q, Any> + 'q) -> ResultStream<'e> {
        match self {
            Self::Sqlite(transaction) => (&mut **transaction).fetch_many(query),
            Self::Postgres(transaction) => stream_output(transaction.run_query(Query::new(query))),
        }
    }
}
