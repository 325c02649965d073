use std::path::Path;

use tokio::process::Command;

use crate::process::{binary, build_directory};

const INSIDE: &str = "REMOTE_LLM_TEST_IN_NAMESPACES";

/// Gives a test its own network, processes and `/tmp`, as a user who is not root. Outside, this runs
/// the test again under bubblewrap with the further `arguments`, and gives false once it has passed.
/// Inside, it gives true.
pub async fn in_own_namespaces(arguments: &[&str]) -> bool {
    if is_in_own_namespaces() {
        return true;
    }
    // Inside, the build is read-only, so its links are made here.
    let _ = ["remote-llm", "remote-llm-server"].map(binary);
    let mut command = Command::new("bwrap");
    command.args(["--dev-bind", "/", "/", "--tmpfs", "/tmp", "--proc", "/proc"]);
    // The checkout and its build may be under /tmp.
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    for path in [repository, build_directory()] {
        command.arg("--ro-bind").args([&path, &path]);
    }
    command.args(["--unshare-all", "--uid", "1000", "--gid", "1000", "--die-with-parent"]);
    command.args(arguments).arg(std::env::current_exe().unwrap());
    command
        .args([&running_test(), "--exact", "--include-ignored", "--nocapture"])
        .kill_on_drop(true);
    command.env_clear().env(INSIDE, "1").env("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin");
    let output = command.output().await.unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(report.contains("ok. 1 passed"), "{report}");
    print!("{report}");
    false
}

pub fn is_in_own_namespaces() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// The full name of the calling test, which the test runner gives to its thread.
pub fn running_test() -> String {
    std::thread::current().name().expect("called on a test's own thread").to_owned()
}
