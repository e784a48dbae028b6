//! A tenant's files.

use anyhow::Result;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::operator::FileEntry;
use crate::server::body::JsonArray;
use crate::server::call::Call;
use crate::server::call::download;
use crate::server::route::{Bytes, Json};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoQuery {}

pub async fn list(call: Call, (): ()) -> Result<JsonArray<FileEntry>> {
    let serialize = |files: Vec<FileEntry>| {
        let mut array = JsonArray::new();
        files.into_iter().try_for_each(|file| array.push(file)).map(|()| array)
    };
    call.operator.list_files(serialize).await
}

pub async fn get(call: Call, (): ()) -> Result<Response> {
    let file = call.operator.open_file(call.name()).await?;
    let length = file.metadata().await?.len();
    Ok(download(file, length))
}

pub async fn put(call: Call, Bytes(NoQuery {}, mut body): Bytes<NoQuery>) -> Result<Json<FileEntry>> {
    let mut upload = call.operator.upload(call.name())?;
    upload.allow(body.length.unwrap_or(0))?;
    while let Some(bytes) = body.read_chunk().await? {
        upload.write(&bytes).await?;
    }
    let file = upload.finish().await?;
    call.did(format!("put the file {} of {} bytes", file.path, file.size)).await;
    Ok(Json(file))
}

pub async fn remove(call: Call, (): ()) -> Result<Json<FileEntry>> {
    let file = call.operator.remove_file(call.name()).await?;
    call.did(format!("deleted the file {}", file.path)).await;
    Ok(Json(file))
}
