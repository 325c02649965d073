//! The scanner, the content store and the copy, on real directories.
#![allow(clippy::disallowed_methods, reason = "tests move files as users do")]
#![cfg(target_os = "linux")]

mod content;
mod copy;
mod scanner;

use std::fs;
use std::path::Path;

use remote_llm_sync::chunk::{Packer, USUAL_LEVEL};

fn write(root: &Path, path: &str, content: impl AsRef<[u8]>) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn chunk(contents: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut packer = Packer::default();
    contents.into_iter().for_each(|content| packer.add(content.as_ref()));
    packer.finish(USUAL_LEVEL)
}
