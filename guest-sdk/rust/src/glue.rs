//! What stands between a role's WIT functions and a [`Plugin`]. Generated code calls it.

use std::any::{Any, TypeId};
use std::cell::RefCell;

use crate::plugin::Plugin;
use crate::{Description, Error, Json, Result, log};

pub trait Exported {
    type Plugin: Plugin;
    const NAME: &'static str;
    const VERSION: &'static str;
}

thread_local! {
    /// An instance plays one role, so it holds one plugin.
    static OPEN: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub fn describe<E: Exported>() -> Description {
    Description {
        name: E::NAME.to_owned(),
        version: E::VERSION.to_owned(),
        settings_schema: schemars::schema_for!(<E::Plugin as Plugin>::Settings).to_value().to_string(),
        needs: E::Plugin::NEEDS.iter().map(ToString::to_string).collect(),
        state_version: E::Plugin::STATE_VERSION,
        stateless: TypeId::of::<<E::Plugin as Plugin>::State>() == TypeId::of::<()>(),
    }
}

pub fn open<E: Exported>(settings: &str, state: Option<&str>) -> Result<()> {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map_or_default(|at| format!(" at {}:{}", at.file(), at.line()));
        log::error(format!("panicked{place}: {}", panic.payload_as_str().unwrap_or("no message")));
    }));
    let settings = serde_json::from_str(settings).map_err(|error| Error::new("job.settings", error))?;
    let plugin = E::Plugin::open(settings, state.map(restore).transpose()?)?;
    OPEN.set(Some(Box::new(plugin)));
    Ok(())
}

/// Reads saved state, all of it: a field that was dropped would silently start again from nothing.
fn restore<T: serde::de::DeserializeOwned>(state: &str) -> Result<T> {
    let mut dropped = None;
    let mut json = serde_json::Deserializer::from_str(state);
    let cause = match (serde_ignored::deserialize(&mut json, |path| dropped = Some(path.to_string())), dropped) {
        (Ok(state), None) => return Ok(state),
        (_, Some(field)) => format!("it has no place for `{field}`"),
        (Err(error), None) => error.to_string(),
    };
    Err(Error::new("job.state", format!("this version of the plugin cannot read the saved state: {cause}")))
}

pub fn with<E: Exported, T>(call: impl FnOnce(&mut E::Plugin) -> T) -> T {
    OPEN.with_borrow_mut(|open| call(open.as_mut().and_then(|any| any.downcast_mut()).expect("`open` comes first")))
}

pub fn checkpoint<E: Exported>() -> Result<Json> {
    with::<E, _>(|plugin| save(&plugin.checkpoint()?))
}

pub fn save(state: &impl serde::Serialize) -> Result<Json> {
    serde_json::to_string(state).map_err(|error| Error::new("job.state", format!("the state cannot be saved: {error}")))
}
