//! The tokens that a server takes. Only their hashes are stored.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::history::case;
use super::rows::storable;
use super::{Repository, now, time};
use crate::refusal::refuse;

/// A token's role. Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Rank {
    Viewer,
    Operator,
    Admin,
}

impl std::fmt::Display for Rank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    /// Empty for one of the platform's operator.
    pub tenant: String,
    pub role: Rank,
    pub label: String,
    #[schemars(with = "String")]
    pub created: Timestamp,
    #[schemars(with = "Option<String>")]
    pub revoked: Option<Timestamp>,
}

impl Token {
    /// With 256 random bits, so a fast hash protects it well enough.
    pub fn new_secret() -> Result<String> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|cause| anyhow::anyhow!("no random numbers: {cause}"))?;
        Ok(format!("bbx_{}", hex::encode(bytes)))
    }

    pub fn hash(secret: &str) -> String {
        hex::encode(Sha256::digest(secret))
    }
}

fn token(row: &AnyRow) -> Result<Token> {
    Ok(Token {
        id: row.try_get("id")?,
        tenant: row.try_get("tenant")?,
        role: case(row, "role")?,
        label: row.try_get("label")?,
        created: time(row, "created")?.unwrap_or_default(),
        revoked: time(row, "revoked")?,
    })
}

impl Repository {
    /// Returns its secret too, which nobody can learn later.
    pub async fn add_token(&self, role: Rank, label: &str) -> Result<(Token, String)> {
        let secret = Token::new_secret()?;
        let insert = query(
            "INSERT INTO token (id, hash, tenant, role, label, created) VALUES ($1, $2, $3, $4, $5, $6) RETURNING *",
        );
        let insert =
            insert.bind(format!("{:012x}", fastrand::u64(..1 << 48))).bind(Token::hash(&secret)).bind(&*self.tenant);
        let row = insert.bind(role.to_string()).bind(storable(label)).bind(now()).fetch_one(&self.pool).await?;
        Ok((token(&row)?, secret))
    }

    /// Of any tenant, unless it is revoked.
    pub async fn find_token(&self, secret: &str) -> Result<Option<Token>> {
        let select = query("SELECT * FROM token WHERE hash = $1 AND revoked IS NULL").bind(Token::hash(secret));
        select.fetch_optional(&self.pool).await?.as_ref().map(token).transpose()
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        let select = query("SELECT * FROM token WHERE tenant = $1 ORDER BY created").bind(&*self.tenant);
        select.fetch_all(&self.pool).await?.iter().map(token).collect()
    }

    pub async fn revoke_token(&self, id: &str) -> Result<Token> {
        let update =
            query("UPDATE token SET revoked = coalesce(revoked, $1) WHERE id = $2 AND tenant = $3 RETURNING *");
        match update.bind(now()).bind(id).bind(&*self.tenant).fetch_optional(&self.pool).await? {
            Some(row) => token(&row),
            None if self.tenant.is_empty() => {
                refuse!(Missing: "the platform has no token {id}; a tenant's takes --tenant NAME")
            }
            None => refuse!(Missing: "there is no token {id}"),
        }
    }
}
