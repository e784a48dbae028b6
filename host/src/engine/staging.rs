//! Naming the staged files of a job instance, and deleting those that no checkpoint refers to.

use std::collections::BTreeSet;

use anyhow::Result;
use batchbox_items::Error;

use super::setup::Setup;
use crate::capability::files::Destination;
use crate::repository::StoredPart;
use crate::sandbox::Digest;

/// How many hexadecimal digits of a token identify its instance, and how many then identify its partition.
const INSTANCE_DIGITS: usize = 12;
const PARTITION_DIGITS: usize = 16;

/// Returns the part of a staged file's name that tells it from others with the same destination.
pub fn create_staging_token(instance_token: &str, partition_name: &str) -> String {
    hash_instance(instance_token) + &Digest::of(partition_name.as_bytes()).hex()[..PARTITION_DIGITS]
}

fn hash_instance(instance_token: &str) -> String {
    Digest::of(instance_token.as_bytes()).hex()[..INSTANCE_DIGITS].to_owned()
}

/// Deletes all staged files of an instance that will not resume, including copies that a crash left unrecorded.
pub fn discard_staged(instance_token: &str, parts: &[StoredPart]) -> Result<()> {
    let mut directories = BTreeSet::new();
    for part in parts {
        let setup: Setup = serde_json::from_str(&part.setup)?;
        setup.discard();
        directories.extend(setup.all_staged().filter_map(|path| Some(path.parent()?.to_owned())));
    }
    let token_prefix = hash_instance(instance_token);
    directories.iter().for_each(|directory| Destination::discard_all(directory, &token_prefix));
    Ok(())
}

/// Copies of staged files, which are deleted on drop unless [`Self::keep`] is called.
#[derive(Default)]
pub struct StagedCopies(Vec<Setup>);

impl StagedCopies {
    /// Copies the staged files of `setup` to the names that `token` gives, unless they have those names already.
    /// Returns the setup of the originals.
    pub fn relocate(&mut self, setup: &mut Setup, token: String) -> Result<Option<Setup>, Error> {
        // A token of format version 1 has only the partition's digits.
        if token.ends_with(&setup.token) {
            return Ok(None);
        }
        let original = setup.clone();
        setup.token = token;
        self.0.push(setup.clone());
        original
            .all_staged()
            .zip(setup.all_staged())
            .try_for_each(|(from, to)| Destination::copy_staged(&from, &to))?;
        Ok(Some(original))
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for StagedCopies {
    fn drop(&mut self) {
        self.0.iter().for_each(Setup::discard);
    }
}
