//! The identity of a component.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The SHA-256 of a component, as in `sha256:9f86…`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::from_hex(&hex::encode(Sha256::digest(bytes)))
    }

    pub fn from_hex(hex: &str) -> Self {
        Self(format!("sha256:{hex}"))
    }

    pub fn verify(&self, bytes: &[u8]) -> anyhow::Result<()> {
        let found = Self::of(bytes);
        anyhow::ensure!(found == *self, "its bytes have the digest {found}, and should have {self}");
        Ok(())
    }

    pub fn hex(&self) -> &str {
        self.0.trim_start_matches("sha256:")
    }
}

impl FromStr for Digest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let is_whole = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        let hex = text.strip_prefix("sha256:").filter(is_whole);
        Ok(Self::from_hex(&hex.context("a digest is `sha256:` and 64 hexadecimal digits")?.to_lowercase()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
