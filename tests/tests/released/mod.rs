//! Today's programs open all that the release with format 1 stored. `scripts/write-fixture` made the
//! data, and `tests/fixtures/format-1/write.rs` tells what is in it.

use std::fs;
use std::process::Stdio;

use remote_llm_tests::terminal::{Terminal, UP};
use remote_llm_tests::{Output, Project, Reply, Running, Server, ServerBuilder, in_own_namespaces};
use serde_json::Value;
use tokio::process::Command;

/// The data names this folder and the gateway's port, so each test has namespaces of its own.
const TOP: &str = "/tmp/fixture";
const REDIS_URL: &str = "redis://127.0.0.1";

#[tokio::test]
async fn a_sqlite_store() {
    if unpacked().await {
        let server = builder().variable("DATA_FILE", format!("{TOP}/store/store.db"));
        use_everything(&server.start().await).await;
    }
}

#[tokio::test]
async fn a_redis_store() {
    if unpacked().await {
        let _redis = start_redis("redis.rdb").await;
        use_everything(&builder().variable("REDIS_URL", REDIS_URL).start().await).await;
    }
}

#[tokio::test]
async fn an_export_in_sqlite() {
    if unpacked().await {
        use_everything(&imported_to("DATA_FILE", "/tmp/imported/store.db").await).await;
    }
}

#[tokio::test]
async fn an_export_in_redis() {
    if unpacked().await {
        let _redis = start_redis("empty.rdb").await;
        use_everything(&imported_to("REDIS_URL", REDIS_URL).await).await;
    }
}

#[tokio::test]
async fn another_repository_that_took_the_path_before_the_upgrade_starts_fresh() {
    if unpacked().await {
        let _server =
            builder().variable("DATA_FILE", format!("{TOP}/store/store.db")).start().await;
        let (project, root) = (client(), format!("{TOP}/project"));
        fs::remove_dir_all(&root).unwrap();
        fs::create_dir(&root).unwrap();
        project.git(&["init", "--quiet"]);

        let look = "echo \"[$FLAVOUR]\"; ls; cat ~/note; true";
        assert_eq!(said(&project, &["exec", "--", "sh", "-c", look]).await, "[]\n");
        assert!(!project.exists("waiting.txt"));
    }
}

/// The files get the present time, or the server would remove them for their age.
async fn unpacked() -> bool {
    if !in_own_namespaces(&[]).await {
        return false;
    }
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1/data.tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--touch", "--file", archive, "--directory", TOP]);
    fs::create_dir(TOP).unwrap();
    Output::of(tar).await.success();
    true
}

fn builder() -> ServerBuilder {
    Server::builder()
        .variable("GATEWAY_ADDR", "127.0.0.1:8080")
        .variable("WORKSPACES_DIR", format!("{TOP}/workspaces"))
}

async fn start_redis(file: &str) -> Running {
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--dir", TOP, "--dbfilename", file]);
    let redis = Running::start(redis, Stdio::null());
    redis.wait_for("Ready to accept connections").await;
    redis
}

async fn imported_to(variable: &str, store: &str) -> Server {
    let mut server = Server::builder().variable("GATEWAY_ADDR", "127.0.0.1:8080").start().await;
    server.terminate().await;
    server.set_variable(variable, store);
    server.set_variable("WORKSPACES_DIR", format!("{TOP}/workspaces"));
    let export = format!("{TOP}/export.jsonl");
    Output::of(server.command(&["store", "import", &export])).await.success();
    server.restart().await;
    server
}

/// It gets no address and no token, so it must find its saved login.
fn client() -> Project {
    let mut project = Project::offline();
    fs::remove_dir_all(project.root()).unwrap();
    std::os::unix::fs::symlink(format!("{TOP}/project"), project.root()).unwrap();
    project.set_variable("XDG_STATE_HOME", format!("{TOP}/state"));
    project
}

async fn use_everything(server: &Server) {
    let project = client();
    the_account_is_whole(server, &project).await;
    // A new turn would collect the undo data for its age, so this comes before any.
    turns_can_be_undone_and_applied(&project).await;
    the_session_goes_on(&project).await;
    the_job_applies(&project).await;
    the_chat_resumes(server, &project).await;
}

async fn the_account_is_whole(server: &Server, project: &Project) {
    let facts = fs::read_to_string(format!("{TOP}/facts.json")).unwrap();
    let facts: Value = serde_json::from_str(&facts).unwrap();
    let me = &json_of(project, &["status"]).await["me"];
    assert_eq!((&me["name"], &me["tokenLimit"]), (&"developer".into(), &5_000_000.into()));

    let token = facts["token"].as_str().unwrap();
    let usage = server.call(server.api, token, "GET", "/v1/usage?limit=1000", Value::Null).await.1;
    let sum = |field: &str| items(&usage["items"]).filter_map(|it| it[field].as_f64()).sum::<f64>();
    assert_eq!(Some(sum("total")), facts["tokens"].as_f64(), "{usage}");
    assert!(sum("cost") > 0.0, "{usage}");
    let ledger = server.call(server.api, token, "GET", "/v1/ledger", Value::Null).await.1;
    assert_eq!(facts["calls"], items(&ledger["items"]).count());

    let settings = server.admin_call("GET", "/admin/v1/settings", Value::Null).await.1;
    assert_eq!(settings["timeZone"], "Europe/Paris");
    assert_eq!(settings["prices"]["priced"]["output"].as_f64(), Some(10.0));
    let audit = server.admin_call("GET", "/admin/v1/audit", Value::Null).await.1;
    assert!(audit.to_string().contains("localhost"), "{audit}");

    assert_eq!(said(project, &["instructions"]).await, "Be brief.\n");
    assert_eq!(json_of(project, &["hosts"]).await[0]["host"], "localhost");
}

async fn turns_can_be_undone_and_applied(project: &Project) {
    assert_eq!(json_of(project, &["status"]).await["waitingFiles"], 1);
    said(project, &["apply"]).await;
    assert_eq!(project.read("held.txt"), "held\n");

    assert_eq!(project.read("notes.txt"), "one\ntwo\n");
    said(project, &["undo", "--turn", "1"]).await;
    assert_eq!(project.read("notes.txt"), "one\n");
}

async fn the_session_goes_on(project: &Project) {
    assert!(!project.exists("waiting.txt"));
    let look = "echo $FLAVOUR; cat ~/note build/out waiting.txt held.txt notes.txt";
    let seen = said(project, &["exec", "--", "sh", "-c", look]).await;
    assert_eq!(seen, "quince\nkept\nbuilt\nwaited\nheld\none\n");
    assert_eq!(project.read("waiting.txt"), "waited\n");
}

async fn the_job_applies(project: &Project) {
    let jobs = json_of(project, &["jobs"]).await;
    let id = jobs[0]["id"].as_str().unwrap();
    assert!(said(project, &["jobs", "result", id]).await.contains("The job is done."));
    assert!(said(project, &["jobs", "logs", id]).await.contains("job.txt"));
    said(project, &["jobs", "apply", id]).await;
    assert_eq!(project.read("job.txt"), "from the job\n");
}

async fn the_chat_resumes(server: &Server, project: &Project) {
    let chats = json_of(project, &["chats"]).await;
    assert_eq!(items(&chats).count(), 4, "{chats}");
    let chat = items(&chats).find(|chat| chat["title"] == "Add a line").unwrap();
    let mut terminal = Terminal::start(project, &["--resume", chat["id"].as_str().unwrap()]);
    terminal.shows("The word is medlar.").await;
    terminal.stops_showing("connecting…").await;

    server.provider.push(Reply::new().text("It was medlar."));
    terminal.press(&format!("Add{UP}\r"));
    terminal.ends_turn_with("It was medlar.").await;

    let request = server.provider.requests().pop().unwrap();
    assert_eq!(request.model, "priced");
    assert!(request.mentions("The word is medlar.") && request.prompt().contains("Add a line"));
}

async fn said(project: &Project, arguments: &[&str]) -> String {
    project.run(arguments).await.success().stdout
}

async fn json_of(project: &Project, arguments: &[&str]) -> Value {
    serde_json::from_str(&said(project, &[arguments, &["--json"]].concat()).await).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}
