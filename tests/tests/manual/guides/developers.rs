use std::fs;

use remote_llm_tests::terminal::{CONTROL_D, Terminal};
use remote_llm_tests::{Project, Server, in_own_namespaces};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::{Guide, in_shell, script};
use crate::agents::doctor::bare;

const PRICE: &str = "total() {\n  discount=10\n  [ \"$1\" -gt 10 ] || discount=0\n  \
    echo $(($1 * (100 - discount)))\n}\n";
const README: &str = "Call total with a count.\n";
const FIX: (&str, &str, &str) =
    ("Fix the failing test", "sed -i s/-gt/-ge/ src/price.sh", "Ten items get the discount now.");
const LOWER: (&str, &str, &str) = (
    "Lower the discount to 5%",
    "sed -i s/discount=10/discount=5/ src/price.sh; echo It is 5%. >>README.md",
    "The discount is lower.",
);

/// A project whose test fails.
async fn shop(server: &Server) -> Project {
    let project = Project::new(server, &server.add_user("ann").await);
    project.write("src/price.sh", PRICE);
    project.write("README.md", README);
    project.write("Makefile", "test:\n\t. src/price.sh; [ $$(total 10) -lt 1000 ]\n");
    project.commit();
    project
}

#[tokio::test]
async fn your_first_ten_minutes() {
    let mut guide = Guide::open("first-ten-minutes");
    let server = bare().start().await;
    script(&server, &[FIX]);
    let mut project = shop(&server).await;
    project.write(".env", "KEY=secret\n");
    ["GATEWAY_URL", "GATEWAY_TOKEN"].into_iter().for_each(|name| project.remove_variable(name));

    let login = guide.arguments("remote-llm login https://llm.example.com");
    let token = server.add_user("bob").await;
    let mut terminal = Terminal::start(&project, &[login[0], &server.url()]);
    terminal.shows("Token for ").await;
    terminal.stops_echoing().await;
    terminal.press(&format!("{token}\r"));
    assert_eq!(terminal.exit_status().await, 0);

    assert!(guide.run(&project, "files --skipped").await.success().stdout.contains(".env"));
    guide.run(&project, "doctor").await.success();
    assert!(server.copies().iter().all(|copy| !copy.join("README.md").exists()));

    let mut terminal = Terminal::chat(&project, &guide.arguments("remote-llm")).await;
    terminal.enter(FIX.0);
    terminal.ends_turn_with("1 file changed").await;
    terminal.press(CONTROL_D);
    assert_eq!(terminal.exit_status().await, 0);
    assert!(project.read("src/price.sh").contains("-ge 10"));

    assert!(guide.run(&project, "diff").await.success().stdout.contains("-ge 10"));
    guide.run(&project, "undo").await.success();
    assert_eq!(project.read("src/price.sh"), PRICE);

    Terminal::chat(&project, &guide.arguments("remote-llm --continue")).await.shows(FIX.2).await;
    guide.finish();
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn coming_from_claude_code_or_codex() {
    let mut guide = Guide::open("from-claude-code-or-codex");
    let server = Server::builder().real_agents().start().await;
    script(&server, &[FIX]);
    let project = shop(&server).await;
    fs::create_dir(project.home().join(".claude")).unwrap();
    fs::write(project.home().join(".claude/CLAUDE.md"), "Spell it colour.\n").unwrap();

    let mut terminal = Terminal::start(&project, &guide.arguments("remote-llm personal sync"));
    terminal.shows("[y/N]").await;
    terminal.press("y\r");
    assert_eq!(terminal.exit_status().await, 0);

    let arguments = guide.arguments("remote-llm --model claude");
    let mut terminal = Terminal::chat(&project, &arguments).await;
    terminal.enter(FIX.0);
    terminal.ends_turn_with("1 file changed").await;
    assert!(server.provider.requests().iter().any(|it| it.mentions("Spell it colour.")));
    guide.finish();
}

#[tokio::test]
async fn review_undo_and_conflicts() {
    const TASKS: &str = ".vscode/tasks.json";
    let mut guide = Guide::open("review-and-undo");
    let server = bare().start().await;
    script(
        &server,
        &[
            ("Rename total", "sed -i s/total/order_total/ src/price.sh README.md", "Renamed."),
            LOWER,
            ("Add a build task", "mkdir .vscode; echo {} >.vscode/tasks.json", "Added."),
        ],
    );
    let project = shop(&server).await;
    let changed = || project.git(&["diff", "--name-only"]);

    guide.run(&project, "Rename").await.success();
    assert!(guide.run(&project, "diff").await.success().stdout.contains("+order_total() {"));
    guide.run(&project, "undo README.md").await.success();
    assert_eq!(changed(), "src/price.sh\n");
    guide.run(&project, "undo").await.success();
    assert_eq!(changed(), "");
    guide.run(&project, "apply --redo").await.success();
    assert_eq!(changed(), "README.md\nsrc/price.sh\n");
    project.commit();

    guide.run(&project, "--review").await.exits(3);
    assert!(guide.run(&project, "diff").await.success().stdout.contains("+  discount=5"));
    assert_eq!(changed(), "");
    guide.run(&project, "apply src").await.exits(3);
    guide.run(&project, "apply --reject").await.success();
    assert_eq!(changed(), "src/price.sh\n");

    guide.run(&project, "Add a build task").await.exits(3);
    assert!(guide.run(&project, "diff").await.success().stdout.contains("+{}"));
    assert!(!project.exists(TASKS));
    guide.run(&project, "apply").await.success();
    assert_eq!(project.read(TASKS), "{}\n");
    guide.finish();
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn hand_off_work() {
    const REVIEW: &str = r#"{"findings": [{"file": "src/price.sh", "line": 3, "severity": "low",
        "title": "The README does not say ten", "detail": "Add that."}]}"#;
    let mut guide = Guide::open("hand-off-work");
    let server = Server::builder().real_agents().start().await;
    script(&server, &[FIX, LOWER, ("your findings as JSON", "git diff HEAD", REVIEW)]);
    let mut project = shop(&server).await;

    let start = format!("{} && echo $id", guide.line("id=$(remote-llm jobs start"));
    let started = in_shell(&project, &start).await.success();
    project.set_variable("id", started.stdout.trim());
    assert!(guide.run(&project, "logs --follow").await.success().stdout.contains(FIX.2));
    assert!(guide.run(&project, "result --diff").await.success().stdout.contains("-ge 10"));
    assert_eq!(project.read("src/price.sh"), PRICE);
    guide.run(&project, "jobs apply").await.success();
    let fixed = project.read("src/price.sh");
    assert!(fixed.contains("-ge 10"));

    let review = guide.run(&project, "review").await.exits(1);
    assert!(review.stdout.contains("claude, codex (2 of 2)"), "{review:?}");

    let comparison = guide.run(&project, "compare").await.success();
    assert_eq!(comparison.stdout.matches(LOWER.2).count(), 2, "{comparison:?}");
    assert_eq!(project.read("src/price.sh"), fixed);
    guide.finish();
}

/// A Node project with one dependency, which needs no registry.
fn write_node_project(project: &Project) {
    const TEST: &str = "console.log(require('greeting'), process.env.SHOP ?? 'nobody');\n\
        require('net').connect(5432, '127.0.0.1').on('error', () => {}).pipe(process.stdout);\n";
    const SERVE: &str = "require('http').createServer((_, response) => response.end('The shop'))\n\
        .listen(5173, '127.0.0.1', () => console.log('Now', 'serving'));\n";
    let dependencies = json!({"greeting": "file:greeting"});
    let build = "mkdir -p dist && echo built >dist/app.js";
    let scripts = json!({"test": "node test.js", "dev": "node serve.js", "build": build});
    let packages = json!({
        "": {"dependencies": dependencies},
        "greeting": {"version": "1.0.0"},
        "node_modules/greeting": {"resolved": "greeting", "link": true},
    });
    for (path, content) in [
        ("package.json", json!({"scripts": scripts, "dependencies": dependencies})),
        ("package-lock.json", json!({"lockfileVersion": 3, "packages": packages})),
        ("greeting/package.json", json!({"name": "greeting", "version": "1.0.0"})),
    ] {
        project.write(path, content.to_string());
    }
    project.write("greeting/index.js", "module.exports = 'Hello';\n");
    project.write("test.js", TEST);
    project.write("serve.js", SERVE);
    project.write(".npmrc", "audit=false\nupdate-notifier=false\n");
    project.write(".gitignore", "node_modules\ndist\n.env\n");
    project.write(".env", "SHOP=shopper\n");
    project.commit();
}

#[tokio::test]
async fn run_your_project_in_the_sandbox() {
    // The guide names its ports.
    if !in_own_namespaces(&[]).await {
        return;
    }
    let mut guide = Guide::open("run-your-project");
    let server = Server::start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    write_node_project(&project);

    guide.run(&project, "mkdir").await.success();
    guide.run(&project, ".remote-llm/setup").await.success();
    assert!(guide.run(&project, "npm test").await.success().stdout.contains("Hello nobody"));
    assert!(!project.exists("node_modules"));

    guide.run(&project, "env import").await.success();
    assert!(guide.run(&project, "env").await.success().stdout.contains("SHOP"));

    let database = TcpListener::bind("127.0.0.1:5432").await.unwrap();
    tokio::spawn(async move { database.accept().await?.0.write_all(b"A row").await });
    let tested = guide.run(&project, "--expose 5432").await.success();
    assert!(tested.stdout.ends_with("Hello shopper\nA row"), "{tested:?}");

    let mut shell = Terminal::start(&project, &guide.arguments("remote-llm shell"));
    shell.shows("/project$").await;
    shell.press("npm run dev\r");
    shell.shows("Now serving").await;
    let forward = project.spawn(&guide.arguments("remote-llm forward 5173"));
    forward.wait_for("http://localhost:5173/").await;
    let page = server.http().get("http://localhost:5173/").send().await.unwrap();
    assert_eq!(page.text().await.unwrap(), "The shop");

    guide.run(&project, "npm run build").await.success();
    assert!(!project.exists("dist/app.js"));
    guide.run(&project, "get dist").await.success();
    assert_eq!(project.read("dist/app.js"), "built\n");
    guide.finish();
}
