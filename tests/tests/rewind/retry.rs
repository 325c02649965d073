//! An earlier prompt, tried again with another model.

use remote_llm_tests::{Project, Reply, Server};
use serde_json::{Value, json};

use super::Desk;

fn runs(server: &Server, command: &str, answer: &str) {
    server.provider.push(Reply::new().tool_call("run_command", json!({ "command": command })));
    server.provider.push(Reply::new().text(answer));
}

/// Gives what names the retry, and both results.
async fn retry(desk: &mut Desk, place: usize) -> (Value, Value) {
    let turn = desk.turn(place).await;
    let job = desk.call("retry", json!({"turn": turn, "model": "gpt/gpt-5.5"})).await;
    let retry = json!({"turn": turn, "job": job["job"]});
    (retry.clone(), desk.call("compare", retry).await)
}

#[tokio::test]
async fn a_retry_starts_from_the_prompts_own_files_and_the_chosen_result_stays() {
    let server = Server::start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("a.txt", "committed\n");
    project.commit();
    let mut desk = Desk::new(&project, "gpt/gpt-6.2-sol").await;
    // Git in the copy waits until the history has come.
    runs(&server, "git log", "Apricots.");
    desk.prompt("Name a fruit.").await;
    project.write("a.txt", "uncommitted\n");
    project.write("new.txt", "staged\n");
    project.git(&["add", "new.txt"]);
    runs(&server, "git status; echo first > result.txt", "The first way.");
    desk.prompt("Solve it.").await;
    project.write("a.txt", "later\n");
    project.git(&["commit", "--quiet", "--message=Later", "a.txt", "new.txt"]);
    runs(&server, "git log; echo more > more.txt", "Bilberries.");
    desk.prompt("Go further.").await;

    let look = "{ cat a.txt; git status --short -uno; git rev-list --count HEAD; ls; } > ~/seen";
    runs(&server, &format!("{look}; mv ~/seen result.txt"), "The second way.");
    let (chosen, compared) = retry(&mut desk, 1).await;
    let request = server.provider.requests().pop().unwrap();
    assert!(request.mentions("Apricots.") && request.mentions("Solve it."));
    assert!(!request.mentions("first way") && !request.mentions("further"));
    let (original, retried) = (&compared["original"], &compared["retried"]);
    assert_eq!([&original["answer"], &retried["answer"]], ["The first way.", "The second way."]);
    assert_eq!([&original["model"], &retried["model"]], ["gpt/gpt-6.2-sol", "gpt/gpt-5.5"]);
    assert_eq!(original["patch"], "--- /dev/null\n+++ b/result.txt\n@@ -0,0 +1 @@\n+first\n");
    assert_eq!([&retried["added"], &compared["laterPrompts"]], [6, 1]);
    assert_eq!(project.read("result.txt"), "first\n");

    runs(&server, "echo third > result.txt", "The third way.");
    let (discarded, _) = retry(&mut desk, 1).await;
    desk.call("keep_original", discarded).await;
    assert_eq!(desk.prompts().await[1]["retries"], json!([chosen["job"]]));

    desk.call("keep_retry", chosen).await;
    let seen = "uncommitted\n M a.txt\nA  new.txt\n1\na.txt\nnew.txt\n";
    assert_eq!([project.read("result.txt"), project.read("a.txt")], [seen, "later\n"]);
    assert!(!project.exists("more.txt"));
    assert_eq!(desk.prompts().await.pop().unwrap()["model"], "gpt/gpt-5.5");

    desk.call("undo_rewind", json!({})).await;
    assert_eq!([project.read("result.txt"), project.read("more.txt")], ["first\n", "more\n"]);
    assert_eq!(desk.titles().await, ["Name a fruit.", "Solve it.", "Go further."]);

    runs(&server, "echo fourth > result.txt", "The fourth way.");
    let (chosen, _) = retry(&mut desk, 1).await;
    desk.call("keep_retry", chosen).await;
    let chat = desk.chat.clone();
    let mut desk = desk.reload(&project, &chat).await;
    assert_eq!(desk.editor.text("agent_message_chunk"), "Apricots.The fourth way.");
    // What the user has since kept from the server must reach no further model.
    project.write(".remotellmignore", "new.txt\n");
    server.provider.push(Reply::new().text("Done."));
    desk.prompt("And now?").await;
    let request = server.provider.requests().pop().unwrap();
    assert!(request.mentions("The fourth way.") && !request.mentions("first way"));
    let prompt = desk.prompts().await.remove(1);
    assert!(prompt["cannotRetry"]["message"].to_string().contains("no longer has the files"));
    let again = json!({"turn": prompt["turn"], "model": "gpt"});
    assert!(desk.try_call("retry", again).await.is_err());
}
