//! What a user is told when the server cannot use its own files.

use std::fs;

use remote_llm_tests::AcpClient;
use serde_json::json;

use super::World;

#[tokio::test]
async fn an_error_does_not_show_where_the_server_keeps_sessions() {
    let mut world = World::start().await;
    world.project.run(&["exec", "--", "true"]).await.success();
    let copy = world.copy();
    let session = copy.parent().unwrap();
    world.server.terminate().await;
    let _ = fs::remove_file(session.join("sync/scan"));
    fs::create_dir(session.join("sync/scan")).unwrap();
    world.server.restart().await;
    let id = session.file_name().unwrap().to_str().unwrap();
    let mut client = AcpClient::connect(&world.server, &world.token, id).await;
    let chat = client.new_chat(json!({"model": "echo"})).await;

    for told in [
        world.project.run(&["exec", "--", "true"]).await.exits(125).stderr,
        world.server.get(&world.token, &format!("/v1/sessions/{id}/offer")).await.1.to_string(),
        client.prompt(&chat, "hello").await.unwrap_err().to_string(),
    ] {
        let root = world.server.workspaces().to_str().unwrap();
        assert!(told.contains("WORKSPACES_DIR/") && !told.contains(root), "{told}");
    }
}

#[tokio::test]
async fn a_home_that_cannot_be_made_is_not_blamed_on_bubblewrap() {
    let world = World::start().await;
    let session = world.server.workspaces().join(&world.user).join("sessions/one");
    fs::create_dir_all(&session).unwrap();
    fs::write(session.join("home"), "in the way").unwrap();
    let (mut client, chat) = world.chat("one", json!({"model": "echo"})).await;

    let told = client.prompt(&chat, "hello").await.unwrap_err().to_string();

    assert!(told.contains("cannot make") && !told.contains("bubblewrap"), "{told}");
}
