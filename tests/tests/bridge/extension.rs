//! An editor that uses what `docs/internals/bridge.md` describes.

use remote_llm_tests::Project;
use serde_json::{Value, json};

use super::desk;
use super::editor::Editor;

#[tokio::test]
async fn a_turn_is_told_in_order_and_one_hunk_is_reverted() {
    let (_server, project) = desk().await;
    let middle = "-\n".repeat(10);
    project.write("a.txt", format!("first\n{middle}last\n"));
    project.write("large", vec![b'x'; 2 << 20]);
    let mut editor = Editor::extended(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    editor.prompt(&chat, "run sed -i s/st/ST/ a.txt").await.unwrap();

    let events = editor.frames.iter().map(|frame| &frame["params"]["event"]);
    let kinds = events.filter_map(|event| event["kind"].as_str().or(event["type"].as_str()));
    let kinds = Vec::from_iter(kinds.filter(|kind| !["upload", "download"].contains(kind)));
    let turn = ["turnStarted", "changesOffered", "turnEnded", "changes", "finished"];
    assert_eq!(kinds, [&["opened", "skipped"][..], &turn].concat());
    assert_eq!(editor.event("skipped").await["files"][0]["reasonText"], "larger than 1 MiB");
    assert_eq!(editor.text("user_message_chunk"), "run sed -i s/st/ST/ a.txt");
    let report = editor.event("changes").await["report"].take();
    assert_eq!(report["turn"], editor.event("finished").await["turn"]);

    let cwd = project.root();
    assert_eq!(
        editor.request("_remote-llm/turns", json!({ "cwd": cwd })).await.unwrap()["turns"],
        json!([report])
    );
    let diff =
        editor.request("_remote-llm/diff", json!({ "cwd": cwd, "number": 1 })).await.unwrap();
    assert_eq!(diff["files"][0]["after"]["text"], project.read("a.txt"));
    assert_eq!(diff["files"][0]["hunks"][1]["after"], json!({ "start": 8, "end": 12 }));
    let revert =
        json!({ "cwd": cwd, "number": 1, "paths": ["a.txt"], "hunks": [1], "decision": "undo" });
    assert_eq!(
        editor.request("_remote-llm/decide", revert).await.unwrap()["files"][0]["status"],
        "partial"
    );
    assert_eq!(project.read("a.txt"), format!("firST\n{middle}last\n"));
}

#[tokio::test]
async fn a_reload_in_the_middle_of_a_turn_loses_nothing_and_a_conflict_is_settled() {
    let (_server, project) = desk().await;
    let mut editor = Editor::extended(&project).await;
    let chat = editor.asking_chat(project.root()).await;
    editor.start_prompt(&chat, "say before\nask Go on?\nrun echo theirs >a.txt").await;
    editor.question().await;
    editor.quit().await;
    project.write("a.txt", "mine\n");

    let mut editor = Editor::extended(&project).await;
    let loaded = editor.open("session/load", project.root(), Some(&chat), json!({})).await.unwrap();
    assert!(editor.text("agent_message_chunk").starts_with("before"));
    let question = editor.question().await;
    editor.allow(&question).await;
    assert_eq!(editor.event("finished").await["turn"], loaded["_meta"]["remote-llm"]["running"]);
    let file = editor.event("changes").await["report"]["files"][0].take();
    assert_eq!(
        [&file["reason"]["kind"], &file["reasonText"]],
        ["overlap", "the same lines were edited locally"]
    );
    let theirs =
        json!({ "cwd": project.root(), "number": 1, "decision": "accept", "resolution": "theirs" });
    editor.request("_remote-llm/decide", theirs).await.unwrap();
    assert_eq!(project.read("a.txt"), "theirs\n");
}

#[tokio::test]
async fn a_prompt_that_names_its_turn_runs_once_and_can_ask_for_a_review() {
    let (_server, project) = desk().await;
    let mut editor = Editor::extended(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    let prompt = |ours: Value| {
        let blocks = json!([{ "type": "text", "text": "run echo more >>a.txt" }]);
        json!({ "sessionId": chat, "prompt": blocks, "_meta": { "remote-llm": ours } })
    };
    for _ in 0..2 {
        editor.request("session/prompt", prompt(json!({ "turn": "one" }))).await.unwrap();
    }
    editor.request("session/prompt", prompt(json!({ "review": true }))).await.unwrap();

    assert_eq!(project.read("a.txt"), "first\nmore\n");
    let turns =
        editor.request("_remote-llm/turns", json!({ "cwd": project.root() })).await.unwrap();
    assert_eq!(turns["turns"][0]["turn"], "one");
    assert_eq!(turns["turns"][1]["files"][0]["reason"]["kind"], "review");
}

#[tokio::test]
async fn each_root_has_its_own_project_and_no_folder_has_none() {
    let (_server, project) = desk().await;
    let other = Project::offline();
    other.write("a.txt", "other\n");
    std::fs::write(project.home().join("private"), "x").unwrap();
    let mut editor = Editor::extended(&project).await;
    let (first, second) = (
        editor.new_chat(project.root(), "scripted").await,
        editor.new_chat(other.root(), "scripted").await,
    );
    editor.prompt(&second, "run echo more >>a.txt").await.unwrap();
    editor.prompt(&first, "run echo again >>a.txt").await.unwrap();
    assert_eq!([project.read("a.txt"), other.read("a.txt")], ["first\nagain\n", "other\nmore\n"]);

    let ours = json!({ "model": "scripted", "sync": false });
    let opened = editor.open("session/new", project.home(), None, ours).await.unwrap();
    assert_eq!(opened["_meta"]["remote-llm"]["synced"], false);
    let chat = opened["sessionId"].as_str().unwrap();
    editor
        .prompt(chat, "run test ! -e private && echo $((6 * 7))th >made && cat made")
        .await
        .unwrap();
    assert!(editor.frames.iter().any(|frame| frame.to_string().contains("42th")));
    assert!(!project.home().join("made").exists());
    editor.open("session/load", project.home(), Some(chat), json!({})).await.unwrap();
}

#[tokio::test]
async fn status_tells_a_missing_login_from_a_refused_token() {
    let (_server, mut project) = desk().await;
    let status = async |project: &Project| {
        Editor::extended(project).await.request("_remote-llm/status", json!({})).await.unwrap()
    };
    let good = status(&project).await;
    assert!(
        good["me"]["name"] == "ann"
            && good["models"][0]["model"].is_string()
            && good["failure"].is_null()
    );
    project.set_variable("GATEWAY_TOKEN", "made-up");
    let (refused, missing) = (status(&project).await, status(&Project::offline()).await);
    assert_eq!([&refused["gateway"], &missing["gateway"]], [&good["gateway"], &Value::Null]);
    assert_eq!([&refused["failure"]["kind"], &missing["failure"]["kind"]], ["unauthorized"; 2]);
}

#[tokio::test]
async fn unsaved_text_is_merged_and_a_newer_editor_is_refused() {
    let project = Project::offline();
    let mut editor = Editor::extended(&project).await;
    for (mine, clean, text) in [
        ("a\nb\nC\n", true, "A\nb\nC\n"),
        ("x\nb\nc\n", false, "<<<<<<< ours\nx\n=======\nA\n>>>>>>> theirs\nb\nc\n"),
    ] {
        let texts = json!({ "base": "a\nb\nc\n", "mine": mine, "theirs": "A\nb\nc\n" });
        assert_eq!(
            editor.request("_remote-llm/merge", texts).await.unwrap(),
            json!({ "clean": clean, "text": text })
        );
    }
    let newer = json!({ "protocolVersion": 1, "_meta": { "remote-llm": { "version": 2 } } });
    assert_eq!(
        editor.request("initialize", newer).await.unwrap_err()["data"]["failure"]["kind"],
        "invalid"
    );
}

#[tokio::test]
async fn a_secret_is_not_listed_and_comes_only_when_it_is_fetched() {
    let (_server, project) = desk().await;
    let mut editor = Editor::extended(&project).await;
    let (chat, cwd) = (editor.new_chat(project.root(), "scripted").await, project.root());
    editor.prompt(&chat, "write .env KEY=1").await.unwrap();
    assert!(
        editor.event("withheld").await["files"][0]["path"] == ".env" && !project.exists(".env")
    );
    editor
        .request("_remote-llm/get", json!({ "cwd": cwd, "sessionId": chat, "path": ".env" }))
        .await
        .unwrap();
    assert!(project.read(".env").starts_with("KEY=1"));
    assert_eq!(
        editor.request("_remote-llm/files", json!({ "cwd": cwd })).await.unwrap()["paths"],
        json!(["a.txt"])
    );
}

#[tokio::test]
async fn a_mention_comes_back_in_the_echo_as_it_was_sent() {
    let (_server, project) = desk().await;
    let mut editor = Editor::extended(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    let uri = format!("file://{}/a.txt#L3-L9", project.root().display());
    let blocks = json!([{ "type": "text", "text": "say hi" }, { "type": "resource", "resource": { "uri": uri, "text": "" } }]);
    let _ = editor.request("session/prompt", json!({ "sessionId": chat, "prompt": blocks })).await;
    editor.open("session/load", project.root(), Some(&chat), json!({})).await.unwrap();
    let echoes = editor.updates("user_message_chunk");
    assert_eq!([1, 3].map(|index| &echoes[index]["content"]["resource"]["uri"]), [&json!(uri); 2]);
}

#[tokio::test]
async fn mentions_are_ranked_as_seen_from_the_open_folder() {
    let (_server, project) = desk().await;
    project.write("app/src/cart.ts", "");
    project.write("lib/my-cart.ts", "");
    let mut editor = Editor::extended(&project).await;
    let cwd = project.root().join("app");
    let typed = json!({ "cwd": cwd, "query": "Cart", "limit": 2 });

    let found = editor.request("_remote-llm/mentions", typed.clone()).await.unwrap();
    assert_eq!(found["names"], json!(["src/cart.ts", "../lib/my-cart.ts"]));

    project.write("app/cart.md", "");
    editor.request("_remote-llm/files", json!({ "cwd": cwd })).await.unwrap();
    let found = editor.request("_remote-llm/mentions", typed).await.unwrap();
    assert_eq!(found["names"], json!(["cart.md", "src/cart.ts"]));
}
