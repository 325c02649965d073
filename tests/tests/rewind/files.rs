//! What a rewind does to the project and to what clients are shown.

use remote_llm_tests::{Project, Server};
use serde_json::json;

use super::Desk;

const MIDDLE: &str = "-\n-\n-\n-\n-\n-\n-\n-\n";

async fn project() -> (Server, Project) {
    let server = Server::builder().scripted_agent().start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("a.txt", format!("top\n{MIDDLE}bottom\n"));
    project.commit();
    (server, project)
}

#[tokio::test]
async fn a_rewind_spares_the_users_edits_covers_commits_and_can_be_undone() {
    let (_server, project) = project().await;
    let head = || project.git(&["rev-parse", "HEAD"]);
    let (first, mut desk) = (head(), Desk::new(&project, "scripted").await);
    desk.prompt("write kept.txt one").await;
    desk.prompt("run sed -i s/top/TOP/ a.txt && git commit -qm Shout a.txt").await;
    desk.prompt("write late.txt three\nwrite unwanted.txt three").await;
    project.run(&["undo", "unwanted.txt"]).await.success();
    project.write("a.txt", format!("TOP\n{MIDDLE}mine\n"));
    let (committed, titles) = (head(), desk.titles().await);
    assert_ne!(committed, first);

    let rewound = desk.rewind(1, "both").await;
    assert_eq!((&rewound["chat"], &rewound["needsForce"]), (&json!(true), &json!(false)));
    assert_eq!(project.read("a.txt"), format!("top\n{MIDDLE}mine\n"));
    assert!(project.exists("kept.txt") && !project.exists("late.txt"));
    assert_eq!((head(), desk.titles().await), (first.clone(), titles[..1].to_vec()));

    assert_eq!(desk.call("undo_rewind", json!({})).await["chat"], true);
    assert_eq!(project.read("a.txt"), format!("TOP\n{MIDDLE}mine\n"));
    assert!(project.exists("late.txt") && !project.exists("unwanted.txt"));
    assert_eq!((head(), desk.titles().await), (committed.clone(), titles.clone()));
    assert!(desk.try_call("undo_rewind", json!({})).await.is_err());
    assert!(desk.prompt("recall").await.contains("write late.txt"));

    // A commit that a remote has stays until the user insists, and the chat stays with it.
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    let rewound = desk.rewind(1, "both").await;
    assert_eq!((&rewound["chat"], &rewound["needsForce"]), (&json!(false), &json!(true)));
    assert_eq!(head(), committed);
    let before = desk.turn(1).await;
    desk.call("rewind", json!({"before": before, "scope": "files", "force": true})).await;
    assert_eq!((head(), desk.titles().await.len()), (first, 4));
    assert!(desk.prompt("recall").await.contains("has taken back the changes"));
    assert_eq!(desk.call("undo_rewind", json!({})).await["chat"], false);
    assert!(head() == committed && project.exists("late.txt"));
}

#[tokio::test]
async fn every_client_sees_the_rewound_chat_and_an_agent_that_cannot_go_back_gets_a_recap() {
    let (mut server, project) = project().await;
    let mut desk = Desk::new(&project, "scripted").await;
    for prompt in ["say apricot", "write b.txt bilberry", "write c.txt cranberry"] {
        desk.prompt(prompt).await;
    }
    let (chat, prompts) = (desk.chat.clone(), desk.prompts().await);
    assert_eq!(Vec::from_iter(prompts.iter().map(|it| &it["recapOnly"])), [false, true, true]);
    let mut second = Desk::load(&project, &chat).await;

    desk.rewind(1, "chat").await;
    assert_eq!(second.event("rewound").await["before"], prompts[1]["turn"]);
    assert!(second.event("notice").await["text"].to_string().contains("cannot go back"));
    second.editor.quit().await;
    assert!(project.exists("b.txt"));
    let recalled = desk.prompt("recall").await;
    assert!(recalled.contains("User: say apricot") && recalled.contains("b.txt, c.txt"));
    assert!(!recalled.contains("bilberry"), "{recalled}");
    let gone = json!({"before": prompts[2]["turn"], "scope": "both"});
    assert!(
        desk.try_call("rewind", gone).await.unwrap_err().to_string().contains("no such prompt")
    );

    desk.editor.quit().await;
    server.kill().await;
    server.restart().await;
    let mut desk = Desk::load(&project, &chat).await;
    assert_eq!(desk.editor.text("user_message_chunk"), "say apricotrecall");

    let before = desk.turn(1).await;
    let fork = desk.fork(before).await;
    // The files of turns that have left the chat go back too.
    desk.rewind(0, "files").await;
    assert!(!project.exists("b.txt") && !project.exists("c.txt"));
    let mut desk = desk.reload(&project, &fork).await;
    assert_eq!(desk.editor.text("user_message_chunk"), "say apricot");

    desk.editor.start_prompt(&fork, "say waiting\nwait").await;
    desk.editor
        .wait_for(|it| {
            it["params"]["update"]["content"]["text"]
                .as_str()
                .is_some_and(|text| text.starts_with("waiting"))
        })
        .await;
    let busy = json!({"before": desk.turn(0).await, "scope": "both"});
    assert!(desk.try_call("rewind", busy).await.unwrap_err().to_string().contains("is running"));
}
