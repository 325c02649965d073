//! Which variables a project may give its commands.

use crate::Failure;

/// The kernel refuses to start a program with a variable of twice this length.
pub const MOST_VALUE_BYTES: usize = 64 << 10;

/// The error does not repeat the name, as `NAME=secret` is the likely mistake.
pub fn check_name(name: &str) -> Result<(), Failure> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain && name.len() <= 128 && name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Ok(());
    }
    Err(Failure::invalid(
        "a variable's name has up to 128 letters, digits or `_`, and no digit first",
    ))
}

pub fn check_value(value: &str) -> Result<(), Failure> {
    if value.len() > MOST_VALUE_BYTES || value.contains('\0') {
        let limit = MOST_VALUE_BYTES >> 10;
        return Err(Failure::invalid(format!("a value has at most {limit} KiB and no NUL")));
    }
    Ok(())
}

/// Whether the sandbox sets it, so that a project cannot.
pub fn is_reserved(name: &str) -> bool {
    let reserved = ["HOME", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    reserved.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}
