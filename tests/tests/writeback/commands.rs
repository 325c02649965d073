//! `diff`, `apply` and `undo`.

use remote_llm_tests::{Output, Project};
use serde_json::{Value, json};

use super::{Desk, numbered};
use remote_llm_tests::Reply;

#[tokio::test]
async fn a_turn_is_listed_shown_undone_and_redone() {
    let desk = Desk::with(&[("edited", "1\n2\n"), ("gone", "old\n"), ("script", "run\n")]).await;
    let script =
        r"printf '1\nb' >edited; rm gone; chmod +x script; printf '\0' >blob; ln -s edited link";
    let summary = "\
Turn 1: 5 files changed  +1 -2
  A blob
  M edited  +1 -1
  D gone    -1
  A link
  M script
";
    assert_eq!(desk.exec(script).await.success().stderr, summary);
    let diff = desk.run("diff").await.success().stdout;
    let files = "
A blob
nothing → binary file of 1 B

M edited
--- a/edited
+++ b/edited
@@ -1,2 +1,2 @@
 1
-2
+b
\\ No newline at end of file

D gone
--- a/gone
+++ /dev/null
@@ -1,1 +0,0 @@
-old

A link
nothing → link to edited

M script
file of 4 B → executable file of 4 B
";
    assert_eq!(diff.split_once('\n').unwrap().1, files);
    let changed = desk.project.git(&["status", "--short"]);
    desk.run("undo").await.success();
    assert_eq!(desk.project.git(&["status", "--short"]), "");
    assert_eq!(desk.exec("ls").await.success().stdout, "edited\ngone\nscript\n");
    desk.run("apply --redo").await.success();
    assert_eq!(desk.project.git(&["status", "--short"]), changed);
}

#[tokio::test]
async fn undo_goes_back_turn_by_turn_spares_edits_and_tells_the_agent() {
    let desk = Desk::with(&[("a", &numbered(&[])), ("b", "1\n")]).await;
    desk.turn("sed -i 20s/.*/first/ a", |_| {}).await.success();
    desk.turn("echo second >b; echo second >c", |_| {}).await.success();
    desk.project.write("a", numbered(&[(1, "mine"), (20, "first")]));
    desk.project.write("b", "mine\n");
    assert!(
        desk.run("undo").await.exits(3).stdout.contains("`remote-llm undo --turn 2 --markers`")
    );
    desk.run("undo").await.success();
    assert_eq!(desk.project.read("a"), numbered(&[(1, "mine")]));
    assert!(desk.project.read("b") == "mine\n" && !desk.project.exists("c"));
    assert_eq!(desk.run("undo").await.success().stderr, "Nothing to undo.\n");
    // `a` was the work of another chat.
    assert!(desk.agent_hears(&["The user undid earlier changes to these files: c."]).await);
}

#[tokio::test]
async fn an_undo_and_a_switch_of_branch_are_told_to_the_chat_that_they_bear_on() {
    let desk = Desk::with(&[("a", "1\n")]).await;
    desk.turn("echo 2 >a", |_| {}).await.success();
    let chats = desk.server.get(&desk.token, "/v1/chats").await.1;
    desk.run("undo").await.success();
    desk.project.git(&["switch", "--quiet", "--create", "other"]);
    let news = ["The user undid earlier changes to these files: a.", "branch main to other"];
    let hears = async |words: &str| {
        desk.server.provider.push(Reply::new().text("I see."));
        desk.run(words).await.success();
        news.map(|news| desk.server.provider.requests().pop().unwrap().mentions(news))
    };

    assert_eq!(hears("--model gpt -p Unrelated.").await, [false, false]);
    let first = chats["items"][0]["id"].as_str().unwrap();
    assert_eq!(hears(&format!("--resume {first} -p Next.")).await, [true, true]);
}

#[tokio::test]
async fn held_changes_are_taken_by_path_and_hunk_from_a_subfolder() {
    let desk = Desk::with(&[("a", "root\n"), ("src/a", &numbered(&[]))]).await;
    let script = "echo changed >a; sed -i -e 1s/.*/one/ -e 30s/.*/two/ src/a";
    desk.project.run(&["--review", "exec", "--", "sh", "-c", script]).await.exits(3);
    let in_src = async |arguments: &[&str]| {
        let mut command = desk.project.command(arguments);
        command.current_dir(desk.project.root().join("src"));
        Output::of(command).await
    };
    in_src(&["apply", "a", "--hunk", "2"]).await.exits(3);
    assert_eq!(
        [desk.project.read("a"), desk.project.read("src/a")],
        ["root\n".into(), numbered(&[(30, "two")])]
    );
    let diff = in_src(&["diff", "src/a"]).await.stdout;
    assert!(diff.contains("hunk 1 of 2, waits") && diff.contains("hunk 2 of 2, applied"), "{diff}");
    assert!(
        in_src(&["apply", "a", "--hunk", "3"])
            .await
            .exits(1)
            .stderr
            .contains("src/a has no hunk 3")
    );
    assert!(in_src(&["apply", "b"]).await.exits(1).stderr.contains("b has no change that waits"));
    in_src(&["apply", "../a"]).await.exits(3);
    in_src(&["apply", "--reject", "."]).await.success();
    assert_eq!(
        [desk.project.read("a"), desk.project.read("src/a")],
        ["changed\n".into(), numbered(&[(30, "two")])]
    );
}

#[tokio::test]
async fn json_has_both_versions_and_the_reasons() {
    let desk = Desk::with(&[(".vscode/tasks.json", "1\n")]).await;
    desk.exec("echo 2 >.vscode/tasks.json").await.exits(3);
    let file = async |words, status| {
        let output = desk.run(words).await.exits(status);
        serde_json::from_str::<Value>(&output.stdout).unwrap()["files"][0].take()
    };
    let held = file("diff --json", 0).await;
    assert_eq!(held["reason"], json!({ "kind": "sensitive", "detail": "editor settings" }));
    assert_eq!([&held["before"]["text"], &held["after"]["text"]], ["1\n", "2\n"]);
    assert_eq!(held["hunks"][0]["lines"][1], json!({ "side": "added", "text": "2\n" }));
    assert_eq!(file("apply --json", 0).await["status"], "applied");
    assert_eq!(file("undo --json", 3).await["status"], "applied");
    assert_eq!(file("undo --json --force", 0).await["status"], "undone");
}

#[tokio::test]
async fn a_secret_is_neither_replaced_nor_exposed() {
    let desk = Desk::with(&[(".gitignore", "private\n"), ("private", "my secret\n")]).await;
    let output = desk.exec("echo other >.gitignore; echo theirs >private").await.exits(3);
    assert!(output.stderr.contains("held: it would stop ignoring private"), "{output:?}");
    desk.run("apply --theirs private").await.exits(3);
    assert_eq!(desk.project.read("private"), "my secret\n");
    assert!(!desk.exec("cat private").await.stdout.contains("my secret"));
}

#[tokio::test]
async fn deleting_the_project_waits() {
    let desk = Desk::with(&["a", "b", "c", "d", "e"].map(|name| (name, name))).await;
    desk.exec("rm *").await.exits(3);
    assert_eq!(desk.exec("cat *").await.stdout, "abcde");
}

#[tokio::test]
async fn a_composed_accent_beside_a_decomposed_one_comes_to_rest() {
    let (decomposed, composed) = ("cafe\u{301}.md", "caf\u{e9}.md");
    let desk = Desk::with(&[(decomposed, "mine\n")]).await;
    desk.exec(&format!("echo theirs >{composed}")).await.success();
    for _ in 0..2 {
        assert_eq!(desk.exec("true").await.success().stderr, "");
    }
    assert_eq!([decomposed, composed].map(|path| desk.project.read(path)), ["mine\n", "theirs\n"]);
}

#[tokio::test]
async fn escape_sequences_in_names_and_lines_are_shown() {
    let desk = Desk::with(&[]).await;
    let turn =
        desk.exec(r#"printf '\033]0;title\007\n' >"$(printf 'a\033[2J\nb')""#).await.success();
    let shown = turn.stderr + &desk.run("diff").await.stdout + &desk.run("undo").await.stdout;
    assert!(shown.contains("A a^[[2J^Jb") && shown.contains("+^[]0;title^G"), "{shown}");
    assert!(!shown.contains(['\x1b', '\x07']));
}

#[tokio::test]
async fn a_project_without_turns_says_so() {
    let project = Project::offline();
    for (command, answer) in
        [("diff", "No turn"), ("apply", "No change waits"), ("undo", "Nothing to undo")]
    {
        assert!(project.run(&[command]).await.success().stderr.starts_with(answer));
        assert!(project.run(&[command, "--turn", "7"]).await.exits(1).stderr.contains("no turn 7"));
    }
    assert!(project.run(&["apply", "--review"]).await.exits(1).stderr.contains("needs a terminal"));
}
