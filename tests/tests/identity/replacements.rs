//! Something else takes a project's path.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{AcpClient, World};
use serde_json::json;

use super::{Folder, KINDS, beside, used_project};

const UNRELATED: &str = "git init -q unrelated; echo other >unrelated/other.txt
    git -C unrelated add .; git -C unrelated commit -qm Other";

#[tokio::test]
async fn another_repository_gets_no_file_variable_or_consent_of_the_first() {
    let world = World::start().await;
    let (server, project) = (&world.server, Folder::named(&world, "project"));
    let settings =
        json!({"networkPolicy": "ask", "allowedHosts": [server.provider.address().to_string()]});
    server.admin_call("PATCH", "/admin/v1/settings", settings).await;
    project.settle_in().await;
    world.project.write(".gitignore", "go\n.env\n");
    project.exec("echo OLD=secret >.env").await;
    let session = world.items("/v1/sessions").await[0]["id"].take();
    let mut client = AcpClient::connect(server, &world.token, session.as_str().unwrap()).await;
    let chat = client.new_chat(json!({})).await;
    let port = server.provider.address().port();
    let fetch = format!("!curl --silent --noproxy '' http://localhost:{port}/none");
    let prompt = client.start_prompt(&chat, &fetch).await;
    let question = client.permission_request().await;
    client.choose(&question, "allow_always").await;
    client.response(prompt).await.unwrap();
    assert_eq!(project.json(&["hosts"]).await[0]["host"], "localhost");
    project.leave_changes(&world, &[]).await;

    beside(&world, &format!("{UNRELATED}; rm -rf project; git clone -q unrelated project")).await;
    world.project.write(".remote-llm/setup", "(echo \"[$TOKEN]\"; cat .env ~/note) >seen; true\n");
    project.exec("true").await;

    assert_eq!(world.project.read("seen"), "[]\n");
    assert_eq!(world.project.git(&["status", "--short"]), "?? .remote-llm/\n?? seen\n");
    assert_eq!(project.json(&["hosts"]).await, json!([]));
    assert_eq!(project.json(&["env"]).await, json!([]));
}

#[tokio::test]
async fn every_kind_of_project_is_told_from_every_kind_of_successor() {
    let successors = [
        "rm -rf project; git clone -q unrelated project",
        "rm -rf project; git init -q project",
        "rm -rf project; mkdir project",
        "find project -mindepth 1 -delete; git clone -q unrelated project",
    ];
    for (kind, successor) in KINDS.into_iter().flat_map(|kind| successors.map(|it| (kind, it))) {
        let world = used_project(kind).await;
        println!("and `{successor}`");
        beside(&world, &format!("{UNRELATED}; {successor}")).await;
        Folder::named(&world, "project").assert_fresh().await;
    }
}

#[tokio::test]
async fn a_fork_is_another_repository() {
    let world = used_project(KINDS[0]).await;
    beside(&world, "git clone -q project fork; rm -rf project; git clone -q fork project").await;
    Folder::named(&world, "project").assert_fresh().await;
}

#[tokio::test]
async fn a_new_clone_keeps_chats_and_variables_and_leaves_the_old_folder_its_changes() {
    let world = used_project("mv project origin; git clone -q origin project").await;
    beside(&world, "mkdir away; mv project away/old; git clone -q \"file://$PWD/origin\" project")
        .await;
    let (new, old) = (Folder::named(&world, "project"), Folder::named(&world, "away/old"));

    let output = new.exec("echo $TOKEN").await;
    assert_eq!(output.stdout, "made-up\n");
    assert!(output.stderr.contains("remote-llm fetch"), "{output:?}");
    assert_eq!(new.read("late.txt"), None);
    assert_eq!(new.run(&["diff", "--list"]).await.success().stdout, "");

    old.assert_has_everything().await;
    new.assert_has_its_chat_and_variable().await;
    assert_eq!(new.read("late.txt"), None);
}

#[tokio::test]
async fn a_copy_in_its_place_goes_on_as_the_project_and_leaves_the_original_its_changes() {
    for kind in KINDS {
        let world = used_project(kind).await;
        beside(&world, "mv project old; cp -a old project").await;
        let (copy, old) = (Folder::named(&world, "project"), Folder::named(&world, "old"));

        assert_eq!(copy.exec("echo $TOKEN").await.stdout, "made-up\n");
        copy.run(&["undo"]).await.success();
        assert_eq!((copy.read("undoable.txt"), copy.read("late.txt")), (None, None));

        old.assert_has_its_chat_and_variable().await;
        assert_eq!(old.read("late.txt").as_deref(), Some("yes\n"));
    }
}

#[tokio::test]
async fn a_folder_stays_its_project_as_it_gets_git_a_commit_and_a_remote() {
    let world = used_project("rm -rf project/.git").await;
    let project = Folder::named(&world, "project");
    for step in [
        "git init -q",
        "git add .; git commit -qm First",
        "git remote add origin https://host.test/team/app.git",
        "git commit -q --amend -m Again; git remote set-url origin https://host.test/new/name",
    ] {
        beside(&world, &format!("cd project; {step}")).await;
        assert_eq!(project.json(&["env"]).await, json!(["TOKEN"]), "after `{step}`");
    }
    // The turn ran on no branch, so its changes are held.
    project.run(&["fetch"]).await.exits(3);
    project.run(&["apply"]).await.success();
    assert!(world.project.exists("late.txt"));
    project.assert_has_its_chat_and_variable().await;
}

#[tokio::test]
async fn a_project_that_is_a_folder_of_a_repository_outlasts_a_branch_without_it() {
    let world = World::start().await;
    world.project.write("web/index.html", "hello\n");
    world.project.commit();
    let in_web = async |line| {
        let arguments = ["--workspace", "web", "exec", "--", "sh", "-c", line];
        world.project.run(&arguments).await.success().stdout
    };
    in_web("echo kept >~/note").await;

    beside(&world, "cd project; git checkout -q HEAD~; test ! -e web; git checkout -q main").await;

    assert_eq!(in_web("cat ~/note").await, "kept\n");
}

#[tokio::test]
async fn an_open_chat_neither_reads_nor_writes_the_repository_that_took_its_path() {
    let world = World::start().await;
    let mut terminal = Terminal::chat(&world.project, &["--model", "scripted"]).await;
    terminal.enter("count 1\nwait-for go\nwrite late.txt yes");
    terminal.shows("chunk 1").await;

    beside(&world, &format!("{UNRELATED}; rm -rf project; git clone -q unrelated project")).await;
    world.go();
    terminal.ends_turn_with("have not come back").await;
    terminal.enter("run cat other.txt");
    terminal.ends_turn_with("error: the project is no longer at").await;

    assert_eq!(world.project.git(&["status", "--short"]), "");
    assert!(!world.copy().join("other.txt").exists());
}
