//! The control table, through which jobs that run side by side keep out of each other's way.

use anyhow::Result;
use sqlx::{query, query_as};

use super::{ExecutionId, Owned, add};

#[derive(Clone)]
pub struct Lock {
    pub name: String,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Exclusive,
    Shared,
    /// One of the so many slots of a pool. Pools and locks may have the same names.
    Slot(u32),
}

impl Owned {
    /// Takes all of `locks` or none, so that waiting for one never holds up others. Returns the
    /// first that is not free, and who has it. What the job holds itself, with an empty `holder`,
    /// never keeps its own steps out.
    pub async fn try_lock<'a>(&self, holder: &str, locks: &'a [Lock]) -> Result<Option<(&'a Lock, ExecutionId)>> {
        let mut transaction = self.begin(0).await?;
        add(&mut transaction, "lock", 0).await?;
        // The holder has rows already if the answer to an earlier commit of this call was lost.
        let stale = "DELETE FROM held_lock WHERE execution NOT IN (SELECT id FROM execution WHERE ended IS NULL)
            OR execution = $1 AND holder = $2";
        query(stale).bind(self.execution.0).bind(holder).execute(&mut *transaction).await?;
        for lock in locks {
            let name = format!("{}/{}", self.repository.tenant, lock.name);
            let select = query_as::<_, (i64, String)>(
                "SELECT execution, mode FROM held_lock WHERE name = $1 AND NOT (execution = $2 AND holder = '')",
            );
            let mut others = select.bind(&name).bind(self.execution.0).fetch_all(&mut *transaction).await?;
            let (mode, in_the_way, room): (_, &[_], _) = match lock.mode {
                Mode::Exclusive => ("exclusive", &["exclusive", "shared"], 1),
                Mode::Shared => ("shared", &["exclusive"], 1),
                Mode::Slot(size) => ("slot", &["slot"], size as usize),
            };
            others.retain(|(_, mode)| in_the_way.contains(&mode.as_str()));
            if others.len() >= room {
                return Ok(Some((lock, ExecutionId(others[0].0))));
            }
            let insert = query("INSERT INTO held_lock (name, execution, holder, mode) VALUES ($1, $2, $3, $4)");
            insert.bind(&name).bind(self.execution.0).bind(holder).bind(mode).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(None)
    }

    pub async fn unlock(&self, holder: &str) -> Result<()> {
        let delete = query("DELETE FROM held_lock WHERE execution = $1 AND holder = $2");
        delete.bind(self.execution.0).bind(holder).execute(&self.repository.pool).await?;
        Ok(())
    }
}
