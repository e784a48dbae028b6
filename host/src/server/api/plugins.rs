//! A tenant's plugins.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Denial;
use crate::operator::{Inspected, Offered, Pushed, Swapped, Trial};
use crate::server::call::Call;
use crate::server::route::{Bytes, Json, Query};
use crate::store::MAX_SIZE;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Named {
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Push {
    /// Whether it serves the next execution. True by default.
    default: Option<bool>,
    /// In place of a body, an `oci://` reference or a file of the tenant's.
    from: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Swap {
    /// As in `fees@1.2.0`.
    plugin: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// To use in place of the plugins of its name.
    plugin: Option<String>,
}

pub async fn list(call: Call, Query(Named { name }): Query<Named>) -> Result<Json<Vec<Pushed>>> {
    call.operator.plugins(name.as_deref()).await.map(Json)
}

pub async fn push(call: Call, Bytes(Push { default, from }, body): Bytes<Push>) -> Result<Json<Pushed>> {
    let most = call.operator.quotas().map_or(0, |quotas| quotas.upload).min(MAX_SIZE);
    let too_large = || Denial::TooLarge(format!("the plugin is larger than {}", bytesize::ByteSize(most)));
    ensure!(body.length.unwrap_or(0) <= most, too_large());
    let _turn = call.operator.turn_to_upload().await?;
    let mut reservation = call.operator.create_reservation("the plugin's file");
    let check_length = |length: u64| {
        ensure!(length <= most, too_large());
        Ok(reservation.grow_to(length as usize).map_err(|error| Denial::TooLarge(error.message))?)
    };
    let offered = match from {
        Some(reference) => Offered::Reference(reference),
        None => Offered::Bytes(body.read_to_end(check_length).await?),
    };
    let pushed = call.operator.push(offered, default.unwrap_or(true)).await?;
    call.did(format!("pushed {}@{} ({})", pushed.name, pushed.version, pushed.digest)).await;
    Ok(Json(pushed))
}

pub async fn inspect(call: Call, (): ()) -> Result<Json<Inspected>> {
    call.operator.inspect(Offered::Reference(call.name().to_owned())).await.map(Json)
}

pub async fn choose(call: Call, (): ()) -> Result<Json<Pushed>> {
    let chosen = call.operator.set_default(call.name()).await?;
    call.did(format!("made {}@{} the default", chosen.name, chosen.version)).await;
    Ok(Json(chosen))
}

pub async fn swap(call: Call, Json(Swap { plugin }): Json<Swap>) -> Result<Json<Swapped>> {
    let swapped = call.operator.swap(call.id()?, Offered::Reference(plugin)).await?;
    call.did(format!("swapped execution {} to {}@{}", swapped.execution, swapped.name, swapped.version)).await;
    Ok(Json(swapped))
}

pub async fn replay(call: Call, Json(Replay { plugin }): Json<Replay>) -> Result<Json<Vec<Trial>>> {
    call.operator.replay(call.id()?, plugin.map(Offered::Reference)).await.map(Json)
}
