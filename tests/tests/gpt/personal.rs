//! The life of a personal setup, and of an agent's memory.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Output, Project, Server, eventually};
use serde_json::{Value, json};

use super::{Setting, runs, says};

const SKILL: &str = ".claude/skills/polish/SKILL.md";

#[tokio::test]
async fn a_setup_goes_only_after_a_yes_and_is_kept_current_until_it_is_cleared() {
    let setting = Setting::new().await;
    let (desk, laptop) = (&setting.project, &Project::new(&setting.server, &setting.token));
    let is_told = async |text: &str| {
        setting.script([says("Done.")]);
        let output = setting.prompt("Go on.").await.success();
        (setting.last_request().mentions(text), output.stderr)
    };
    write_at_home(desk, SKILL, "---\ndescription: Polishes widgets\n---\nRub them.");
    write_at_home(desk, ".claude/skills/polish/.env", "A=b");
    let unconfirmed = desk.run(&["personal", "sync"]).await.exits(1);
    assert!(
        unconfirmed.stdout.contains("~/.claude/skills/polish/")
            && unconfirmed.stdout.contains(".env")
    );
    assert!(!is_told("Polishes widgets").await.0);

    let mut first_run = Terminal::start(desk, &["--model", "gpt"]);
    first_run.shows("[y/N]").await;
    first_run.press("y\r");
    first_run.shows("Sent.").await;
    drop(first_run);
    let (is_there, said) = is_told("Polishes widgets").await;
    assert!(is_there && !said.contains("personal setup"), "{said}");

    std::fs::remove_file(desk.home().join(SKILL)).unwrap();
    write_at_home(desk, ".codex/AGENTS.md", "Answer in Welsh.");
    let (is_there, said) = is_told("Answer in Welsh.").await;
    assert!(is_there && said.contains("personal setup was sent"), "{said}");
    assert!(!setting.last_request().mentions("Polishes widgets"));
    let listed = laptop.run(&["personal", "list", "--json"]).await.success().stdout;
    let item = json!({"path": ".codex/AGENTS.md", "kind": "instructions", "files": 1, "bytes": 16});
    assert_eq!(serde_json::from_str::<Value>(&listed).unwrap()["items"], json!([item]));

    laptop.run(&["personal", "clear"]).await.success();
    write_at_home(desk, ".codex/AGENTS.md", "Answer in Welsh. Briefly.");
    let (is_there, said) = is_told("Answer in Welsh.").await;
    assert!(!is_there && said.contains("was cleared"), "{said}");
}

#[tokio::test]
async fn a_users_sessions_share_a_memory_and_nothing_outlives_the_user() {
    let server = Server::start().await;
    let (ann, token) = server.create_user(json!({"name": "ann"})).await;
    let setting = Setting { project: Project::new(&server, &token), server, token };
    let project = &setting.project;
    write_at_home(project, ".claude/commands/note.md", "Remember $ARGUMENTS for good.");
    project.run(&["personal", "sync", "--yes"]).await.success();
    setting.script([runs("echo Needs quince. > /sandbox/memory/gpt.md"), says("Noted.")]);
    setting.prompt("/note the build").await.success();
    assert!(setting.last_request().prompt().contains("Remember the build for good."));

    setting.script([says("Done."), says("Done.")]);
    project.run(&["--model", "gpt", "--session", "other", "-p", "/note this"]).await.success();
    let job = project.run(&["--model", "gpt", "jobs", "start", "/note this"]).await.success();
    project.run(&["jobs", "wait", job.stdout.trim()]).await.success();
    for request in &setting.server.provider.requests()[2..4] {
        assert!(request.mentions("Needs quince.") && request.mentions("Remember this for good."));
    }
    // The same machine and folder give the project the same key.
    let bob = setting.server.add_user("bob").await;
    setting.script([says("Done.")]);
    project.run(&["--token", &bob, "--model", "gpt", "-p", "/note this"]).await.success();
    assert!(!["quince", "for good"].iter().any(|it| setting.last_request().mentions(it)));

    let export = async || {
        Output::of(setting.server.command(&["store", "export", "backup"])).await.success();
        std::fs::read_to_string(setting.server.directory().join("backup")).unwrap()
    };
    assert!(export().await.contains("commands/note.md"));
    setting.server.admin_call("DELETE", &format!("/admin/v1/users/{ann}"), Value::Null).await;
    let files = setting.server.workspaces().join(&ann);
    eventually("the removal", async || (!files.exists()).then_some(())).await;
    assert!(!export().await.contains("commands/note.md"));
}

fn write_at_home(project: &Project, path: &str, text: &str) {
    let path = project.home().join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}
