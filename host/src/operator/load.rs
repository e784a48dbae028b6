//! Loading the job that a request names.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::{Execution, Operator};
use crate::engine::{Job, Pools};
use crate::job::{Arguments, Host, JobFile};
use crate::repository::Parameters;
use crate::store::Store;

/// A job, and values for its parameters.
#[derive(Clone)]
pub struct Request {
    /// Its file. For a tenant, its published name, or the name of the file that `text` is of.
    pub job: PathBuf,
    pub text: Option<String>,
    pub parameters: Vec<(String, String)>,
}

pub(super) struct Loaded {
    pub file: JobFile,
    pub arguments: Arguments,
    /// An error here may be only that a parameter has no value yet.
    pub job: Result<Job>,
    pub store: Arc<Store>,
}

/// What a job had where it was first loaded, to use in place of the current values.
#[derive(Default)]
pub(super) struct Pins {
    /// The digest of each reference.
    pub plugins: BTreeMap<String, String>,
    pub pools: Option<Pools>,
}

/// Whether every parameter must have a value.
#[derive(PartialEq)]
pub(super) enum Values {
    Required,
    Optional,
}

impl Operator {
    /// For the job of an execution, as that is now.
    pub(super) fn request_for(&self, execution: &Execution, parameters: &[(String, String)]) -> Request {
        let is_published = self.tenancy.is_some() && execution.job_text.is_none();
        let job = if is_published { execution.job.clone().into() } else { execution.job_file.clone() };
        Request { job, text: execution.job_text.clone(), parameters: parameters.to_vec() }
    }

    /// Returns what reads it, which blocks.
    pub(super) async fn job_file(&self, request: &Request) -> Result<impl FnOnce() -> Result<JobFile> + use<>> {
        let (mut path, mut text) = (request.job.clone(), request.text.clone());
        let folder = self.tenancy.as_ref().map(|_| self.folder()).transpose()?;
        if folder.is_some() && text.is_none() {
            let published = self.repository.open().await?.published_job(&path.to_string_lossy()).await?;
            (path, text) = (published.file.into(), Some(published.text));
        }
        Ok(move || match (folder, text) {
            (Some(folder), Some(text)) => JobFile::of_tenant(&folder, &path, &text),
            (_, Some(text)) => JobFile::parse(&path, &text),
            (_, None) => JobFile::read(&path),
        })
    }

    /// Parameters that the request leaves out are taken from `earlier`.
    pub(super) async fn load(&self, request: &Request, earlier: Parameters, values: Values) -> Result<Loaded> {
        self.load_as(request, earlier, values, Pins::default()).await
    }

    pub(super) async fn load_as(
        &self,
        request: &Request,
        earlier: Parameters,
        values: Values,
        pins: Pins,
    ) -> Result<Loaded> {
        let (read, parameters) = (self.job_file(request).await?, request.parameters.clone());
        let load = move |host: &Host| {
            let (file, mut host) = (read()?, host.clone());
            host.store.pin(&pins.plugins)?;
            host.pools = pins.pools.unwrap_or(host.pools);
            let arguments = file.arguments(&parameters, &earlier);
            if values == Values::Required {
                file.require_all(&arguments);
            }
            Ok(Loaded { job: file.load(&arguments, Some(host.clone())), store: host.store.clone(), file, arguments })
        };
        self.with_host(load).await
    }
}
