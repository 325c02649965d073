use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Project, Reply, Server};

use super::json_of;

#[tokio::test]
async fn they_are_edited_rolled_back_and_reach_the_agent_from_another_machine() {
    let server = Server::start().await;
    let token = server.add_user("ann").await;
    let (mut desk, laptop) = (Project::new(&server, &token), Project::new(&server, &token));
    let mut piping = desk.spawn_with_input(&["instructions", "edit"]);
    piping.send("\u{feff}Answer in French.\r\n").await;
    piping.finish().await.success();
    desk.run(&["instructions", "edit"]).await.exits(1);

    desk.set_variable("EDITOR", "sed -i 's/French/plain Welsh/'");
    assert_eq!(Terminal::start(&desk, &["instructions", "edit"]).exit_status().await, 0);
    desk.set_variable("EDITOR", "false");
    assert_eq!(Terminal::start(&desk, &["instructions", "edit"]).exit_status().await, 1);
    assert_eq!(laptop.run(&["instructions"]).await.success().stdout, "Answer in plain Welsh.\n");

    laptop.run(&["instructions", "rollback"]).await.success();
    let history = json_of(&laptop, &["instructions", "history"], 0).await;
    assert_eq!(
        (history[0]["version"].as_u64(), history[0]["text"].as_str()),
        (Some(3), Some("Answer in French.\n"))
    );
    laptop.run(&["instructions", "rollback", "9"]).await.exits(1);

    server.provider.push(Reply::new().text("Oui."));
    laptop.run(&["-m", "gpt", "-p", "hello"]).await.success();
    assert!(server.provider.requests()[0].system.contains("Answer in French."));
}
