//! Where a database is. Its URL may hold a password, so no error repeats it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::pgwire::{Config, Defaults};

pub enum Address {
    Sqlite(PathBuf),
    Postgres(Url),
}

pub struct Url {
    text: String,
    defaults: Defaults,
}

impl Address {
    /// A relative path starts at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self::Postgres(Url { text: url.to_owned(), defaults: Defaults::Environment }))
            }
            // Every way to spell a path must lead to the same file name.
            Some(("sqlite", path)) if !["", "//", ":memory:"].contains(&path) => {
                Ok(Self::Sqlite(crate::paths::resolve(&folder.join(path.trim_prefix("//")))?))
            }
            _ => bail!("it must be given as sqlite:PATH or postgres://USER:PASSWORD@HOST/DATABASE"),
        }
    }

    /// For a tenant's binding, which must not use the operator's `PG…` variables or the files in its home directory.
    pub fn isolate_from_environment(self) -> Self {
        match self {
            Self::Postgres(url) => Self::Postgres(Url { defaults: Defaults::Isolated, ..url }),
            sqlite => sqlite,
        }
    }
}

impl Url {
    pub fn resolve(&self) -> Result<Config> {
        Config::resolve(&self.text, self.defaults)
    }
}
