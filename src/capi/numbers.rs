//! Checks the counts and enumerations in options.

use crate::error::{Result, ensure, error};

/// A count that is zero by default.
pub(super) fn optional(value: i64, name: &str) -> Result<Option<usize>> {
    ensure!(value >= 0, InvalidArgument, "{name} is {value}; it cannot be negative");
    Ok((value > 0).then_some(value as usize))
}

pub(super) fn count(value: i64, name: &str) -> Result<usize> {
    Ok(optional(value, name)?.unwrap_or(1))
}

/// What an enumeration's value stands for.
pub(super) fn choice<T: Copy>(choices: &[(i32, T)], value: i32, name: &str, prefix: &str) -> Result<T> {
    let known = choices.iter().find(|choice| choice.0 == value).map(|choice| choice.1);
    known.ok_or_else(|| {
        let values: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        error!(InvalidArgument, "{name} is {value}; it must be a TENPORT_{prefix}_* value, one of {values:?}")
    })
}
