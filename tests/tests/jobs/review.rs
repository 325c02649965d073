use remote_llm_tests::{Project, Reply, Server};
use serde_json::json;

use super::{json_of, start};

pub fn findings(line: u32, severity: &str, title: &str) -> Reply {
    let finding = json!({"file": "notes.txt", "line": line, "severity": severity, "title": title, "detail": "Why."});
    Reply::new().text(format!("Reviewed.\n{}", json!({ "findings": [finding] })))
}

/// What the model is sent for a review with these flags.
async fn prompt_of(server: &Server, project: &Project, flags: &[&str]) -> String {
    server.provider.push(Reply::new().text(r#"{"findings": []}"#));
    project.run(&[&["review", "--models", "gpt"], flags].concat()).await.success();
    server.provider.requests().last().unwrap().prompt().to_owned()
}

#[tokio::test]
async fn findings_are_merged_and_a_failure_is_not_agreement() {
    let (server, project) = start().await;
    project.write("notes.txt", "one\n2\n");
    server.provider.respond_with(|request| {
        Some(match request.model.as_str() {
            "a" => findings(2, "low", "Digit"),
            "b" => findings(3, "medium", "Lines \u{1b}[2J lost"),
            _ => Reply::error(400, "no such model"),
        })
    });
    let output = project.run(&["review", "--models", "gpt/a,gpt/b,gpt/c"]).await.exits(1);
    let expected = "notes.txt:2  medium  gpt/a, gpt/b (2 of 2)\n  gpt/a: Digit\n    Why.\n  \
        gpt/b: Lines ^[[2J lost\n    Why.\n\n1 finding from gpt/a, gpt/b.\ngpt/c gave no review: ";
    assert!(output.stdout.starts_with(expected), "{output:?}");

    let lenient = ["review", "--fail-on", "high", "--ephemeral", "--models"];
    json_of(&project, &[&lenient[..], &["gpt/a,gpt/b"]].concat(), 0).await;
    let review = json_of(&project, &[&lenient[..], &["gpt/a,gpt/c"]].concat(), 1).await;
    assert_eq!(
        (&review["reviewed"], &review["failed"][0]["model"]),
        (&json!(["gpt/a"]), &json!("gpt/c"))
    );
    assert_eq!(json_of(&project, &["sessions"], 0).await.as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn the_diff_holds_the_change_and_nothing_that_does_not_travel() {
    let (server, project) = start().await;
    project.write(".remotellmignore", "*.private\n");
    for path in ["kept.private", "gone.private", "folder/inner.private"] {
        project.write(path, "hidden before\n");
    }
    project.write("gone.txt", "was here\n");
    project.commit();
    assert!(project.run(&["review"]).await.success().stdout.contains("no change to review"));

    project.git(&["rm", "-rq", "gone.private", "gone.txt", "folder"]);
    project.write("folder", "now a file\n");
    project.write("[a]*.txt", "odd name\n");
    project.git(&["add", "--all"]);
    project.write("kept.private", "hidden after\n");
    project.write(".env", "KEY=hidden\n");
    project.write("new.txt", "untracked\n");
    project.git(&["config", "diff.external", "false"]);
    let prompt = prompt_of(&server, &project, &[]).await;
    for shown in
        ["-was here", "+now a file", "+odd name", "+++ b/new.txt\n@@ -0,0 +1 @@\n+untracked"]
    {
        assert!(prompt.contains(shown), "{shown} in {prompt}");
    }
    assert!(
        !prompt.contains("hidden ") && !prompt.contains("KEY=") && !prompt.contains(".private"),
        "{prompt}"
    );
}

#[tokio::test]
async fn a_base_takes_in_this_branchs_commits_and_not_the_others() {
    let (server, project) = start().await;
    project.git(&["branch", "feature"]);
    project.write("upstream.txt", "on main\n");
    project.commit();
    project.git(&["switch", "--quiet", "feature"]);
    project.write("mine.txt", "on the branch\n");
    project.commit();
    let prompt = prompt_of(&server, &project, &["--base", "main", "--red-team"]).await;
    assert!(prompt.contains("+on the branch") && !prompt.contains("on main"), "{prompt}");
    for base in ["--base=nowhere", "--base=--output=x"] {
        assert!(
            project.run(&["review", base]).await.exits(1).stderr.contains("git finds no commit")
        );
    }
}

#[tokio::test]
async fn a_pinned_user_gets_only_the_pinned_model_even_before_a_first_commit() {
    let server = Server::start().await;
    let (_, token) = server.create_user(json!({"name": "ann", "pinnedModel": "gpt/pinned"})).await;
    let project = Project::new(&server, &token);
    project.write("notes.txt", "one\n");
    project.git(&["add", "--all"]);
    server.provider.push(findings(1, "high", "Short"));
    let review = json_of(&project, &["review", "--models", "gpt/a,gpt/b"], 1).await;
    assert_eq!(review["reviewed"], json!(["gpt/pinned"]));
    assert_eq!(server.provider.requests().len(), 1);
}
