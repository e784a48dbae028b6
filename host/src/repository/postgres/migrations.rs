//! Creating and migrating the schema in one transaction.
//!
//! The record of migrations has the layout of sqlx's migrator, which itself needs a lock that lasts for a session.

use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Any, Execute, Row, query};

use super::{PostgresPool, PostgresTransaction, Query};
use crate::repository::SCHEMA;

const CREATE_MIGRATIONS_TABLE: &str = "CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMPTZ NOT NULL DEFAULT now(),
    success BOOLEAN NOT NULL,
    checksum BYTEA NOT NULL,
    execution_time BIGINT NOT NULL
)";

const INSERT_MIGRATION: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
    VALUES ($1, '', TRUE, $2, -1)";

/// A database that publishes all tables refuses to delete from one that has no replica identity.
const LIST_IDENTITY_STATEMENTS: &str = "SELECT format('ALTER TABLE %I REPLICA IDENTITY FULL', relname) FROM pg_class c
    WHERE relnamespace = to_regnamespace($1) AND relkind = 'r' AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)";

/// It reads the catalog tables, because a lookup by name could use a cache from before the lock was granted.
const FIND_SCHEMA: &str =
    "SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = '_sqlx_migrations')
    FROM pg_namespace n WHERE nspname = $1::name";

impl PostgresPool {
    pub async fn migrate(self: &Arc<Self>, migrator: &Migrator) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.fetch_rows(query("SELECT 1 FROM pg_advisory_xact_lock(hashtext($1))").bind(SCHEMA)).await?;
        let schema = transaction.fetch_rows(query(FIND_SCHEMA).bind(SCHEMA)).await?.pop();
        if schema.is_none() {
            let advice = format!("a DBA can make room for it with CREATE SCHEMA {SCHEMA} AUTHORIZATION ROLE");
            transaction.run_script(format!("CREATE SCHEMA {SCHEMA}")).await.context(advice)?;
        }
        if !schema.map_or(Ok(false), |row| row.try_get(0))? {
            transaction.run_script(CREATE_MIGRATIONS_TABLE.to_owned()).await?;
        }

        let mut pending: Vec<_> = migrator.iter().collect();
        for applied in transaction.fetch_rows(query("SELECT version, checksum FROM _sqlx_migrations")).await? {
            let version: i64 = applied.try_get("version")?;
            let index = pending.iter().position(|migration| migration.version == version);
            let migration = pending.remove(index.ok_or(MigrateError::VersionMissing(version))?);
            if *migration.checksum != *applied.try_get::<Vec<u8>, _>("checksum")? {
                return Err(MigrateError::VersionMismatch(version).into());
            }
        }
        for migration in &pending {
            let applied = transaction.run_script(migration.sql.as_str().to_owned()).await;
            applied.with_context(|| format!("cannot apply migration {}", migration.version))?;
            let insert = query(INSERT_MIGRATION).bind(migration.version).bind(migration.checksum.to_vec());
            transaction.fetch_rows(insert).await?;
        }
        let statements = transaction.fetch_rows(query(LIST_IDENTITY_STATEMENTS).bind(SCHEMA)).await?;
        for statement in &statements {
            transaction.run_script(statement.try_get(0)?).await?;
        }
        if pending.is_empty() && statements.is_empty() {
            return Ok(transaction.rollback().await?);
        }
        Ok(transaction.commit().await?)
    }
}

impl PostgresTransaction {
    async fn fetch_rows(&mut self, query: impl Execute<'_, Any>) -> sqlx::Result<Vec<sqlx::any::AnyRow>> {
        Ok(self.run_query(Query::new(query)).await?.rows)
    }

    async fn run_script(&mut self, script: String) -> sqlx::Result<()> {
        self.run(move |wire| wire.run_script(&script)).await
    }
}
