//! A developer's day through the shipped nginx and two gateways: a dev server, a database and a
//! debugger, each of them the real program.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Running, eventually, in_own_namespaces, node_script};

use super::stack::{HOSTS, Stack, listening};
use super::{program, repository, start, succeed};

const PACKAGES: &str = "/mnt/node_modules";
const PAGE: &str = r#"<h1></h1><script type="module" src="/main.js"></script>"#;
const TEST: &str = r#"
import subprocess, sys, unittest
class Database(unittest.TestCase):
    def test_the_pets_are_there(self):
        query = [PSQL, "-h", "localhost", "-Atc", "select name from pets", "postgres", "ann"]
        self.assertEqual(subprocess.check_output(query), b"Rex\n")
"#;

#[tokio::test]
async fn vite_reloads_a_save_a_test_queries_postgres_at_home_and_pdb_steps() {
    let files = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &str| {
        std::fs::write(files.path().join(name), content).unwrap();
        files.path().join(name).display().to_string()
    };
    // PostgreSQL wants to know its user's name.
    let (hosts, users) = (file("hosts", HOSTS), file("passwd", "ann:x:1000:1000::/tmp:/bin/sh\n"));
    let packages = repository().join("tests/node/node_modules").display().to_string();
    let names = ["--ro-bind", &hosts, "/etc/hosts", "--ro-bind", &users, "/etc/passwd"];
    let tools = ["--tmpfs", "/mnt", "--ro-bind", &packages, PACKAGES];
    if !in_own_namespaces(&[&names[..], &tools].concat()).await {
        return;
    }
    let stack = Stack::start(&[("SANDBOX_MOUNTS", PACKAGES)]).await;
    let (project, _) = stack.new_project("ann").await;
    let heading = |text: &str| {
        let show = format!("document.querySelector('h1').textContent = '{text}';");
        project.write("main.js", format!("{show}\nimport.meta.hot.accept();\n"));
    };
    heading("First");
    project.write("index.html", PAGE);
    project.write(".gitignore", ".vite\nnode_modules\n__pycache__\n");
    project.write("test_pets.py", format!("PSQL = {:?}{TEST}", postgres("psql")));
    project.write("sum.py", "total = 40\nbreakpoint()\ntotal += 2\nprint('total is', total)\n");

    let mut shell = Terminal::start(&project, &["shell"]);
    shell.shows("/project$").await;
    shell.press(&format!("node {PACKAGES}/vite/bin/vite.js </dev/null >/tmp/vite.log 2>&1 &\r"));
    shell.shows("`remote-llm forward 5173` opens it").await;
    let forward = project.spawn(&["forward", "5173:5180"]);
    forward.wait_for("http://localhost:5180/").await;
    let mut browser = node_script("hot-reload.js");
    browser.args(["http://localhost:5180/", "First", "Second"]).env("HOME", "/tmp");
    let browser = Running::start(browser, Stdio::null());
    browser.wait_for("the page is live").await;
    heading("Second");
    browser.finish().await.success();

    shell.press("python3 sum.py\r");
    shell.shows("(Pdb)").await;
    shell.press("next\rp total * 10\rcontinue\r");
    shell.shows("420").await;
    shell.shows("total is 42").await;

    let data = Path::new("/tmp/database");
    succeed(program(postgres("initdb"), data, &["--no-sync", "--auth=trust", "."])).await;
    let _database = start(program(postgres("postgres"), data, &["-D", ".", "-k", "", "-F"]));
    listening("localhost:5432").await;
    let fill = ["-h", "localhost", "-c", "create table pets as select 'Rex' as name", "postgres"];
    eventually("the database", async || {
        program(postgres("psql"), data, &fill)
            .output()
            .await
            .unwrap()
            .status
            .success()
            .then_some(())
    })
    .await;
    project.run(&["exec", "python3", "-m", "unittest"]).await.exits(1);
    let tested = project.run(&["--expose", "5432", "exec", "python3", "-m", "unittest"]).await;
    assert!(tested.success().stderr.contains("Ran 1 test"));
}

/// Debian keeps these apart from the PATH, by version.
fn postgres(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("scripts/test installs it");
    let directories = versions.map(|version| version.unwrap().path().join("bin"));
    directories.filter(|it| it.join("initdb").exists()).max().unwrap().join(name)
}
