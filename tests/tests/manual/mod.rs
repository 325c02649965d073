//! The manual agrees with the code: its guides work, its generated pages are current, and its links
//! lead somewhere.

mod commands;
mod guides;
mod links;
mod settings;

use std::fs;
use std::path::{Path, PathBuf};

const REWRITE: &str = "UPDATE_MANUAL=1 cargo test --test scenarios manual::";

fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Compares a generated page with the stored one, which `UPDATE_MANUAL` first replaces.
#[track_caller]
fn assert_current(page: &str, source: &str, text: &str) {
    let text = format!("<!-- Generated from {source} by `{REWRITE}`. -->\n\n{}\n", text.trim_end());
    let path = in_repository(page);
    let stored = fs::read_to_string(&path).unwrap_or_default();
    if stored != text {
        assert!(std::env::var_os("UPDATE_MANUAL").is_some(), "{page} is stale; run `{REWRITE}`");
        // The test of links may be reading the page.
        let written = path.with_extension("new");
        fs::write(&written, text).unwrap();
        fs::rename(written, path).unwrap();
    }
}
