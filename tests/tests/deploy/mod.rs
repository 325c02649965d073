//! The files of `deploy/` and the release archive, as an operator would run them.

mod archive;
mod browser;
mod joined;
mod loss;
mod sign_in;
pub mod stack;
mod team;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use remote_llm_tests::Output;
use tokio::process::{Child, Command};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin";

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

fn program(name: impl AsRef<Path>, directory: &Path, arguments: &[&str]) -> Command {
    std::fs::create_dir_all(directory).unwrap();
    let mut command = Command::new(name.as_ref());
    command.args(arguments).current_dir(directory).env_clear().env("PATH", PATH);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

fn start(mut command: Command) -> Child {
    command.stdout(Stdio::null()).spawn().expect("scripts/test installs the programs")
}

async fn succeed(command: Command) -> String {
    Output::of(command).await.success().stdout
}
