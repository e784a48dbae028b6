//! The error of a request that was turned down before it changed anything.

use std::fmt;

#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// Returns a [`Refusal`] with a formatted reason, or a [`Denial`] of the kind before it.
macro_rules! refuse {
    ($kind:ident: $($reason:tt)*) => {
        return Err($crate::Denial::$kind(format!($($reason)*)).into())
    };
    ($($reason:tt)*) => {
        return Err($crate::Refusal(format!($($reason)*)).into())
    };
}

pub(crate) use refuse;

/// A refusal that a server has a status of its own for.
#[derive(Debug)]
pub enum Denial {
    Missing(String),
    Forbidden(String),
    TooLarge(String),
    TooMany(String),
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Missing(why) | Self::Forbidden(why) | Self::TooLarge(why) | Self::TooMany(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for Denial {}
