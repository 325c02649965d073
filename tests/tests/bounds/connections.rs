use futures_util::future::{join_all, select_all};
use remote_llm_tests::{Project, Server, World, eventually, within};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{names, shell};

async fn half_a_header(server: &Server, padding: usize) -> TcpStream {
    let mut stream = TcpStream::connect(server.gateway).await.unwrap();
    let text = format!("GET /v1/me HTTP/1.1\r\nPadding: {}", "x".repeat(padding));
    // The server may have closed it already.
    let _ = stream.write_all(text.as_bytes()).await;
    stream
}

async fn closed(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    let _ = stream.read_to_string(&mut answer).await;
    answer
}

#[tokio::test]
async fn a_connection_without_a_whole_header_is_small_and_short_lived() {
    let server = Server::start().await;
    let (long, slow) = (half_a_header(&server, 40_000).await, half_a_header(&server, 10).await);
    assert!(within("the refusal", closed(long)).await.starts_with("HTTP/1.1 431"));
    within("the slow one to be closed", closed(slow)).await;
}

#[tokio::test]
async fn strangers_give_way_to_newer_ones_and_users_are_still_served() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "echo"})).await;
    // After one whole request, only the cap closes them within the test's deadline.
    let mut strangers = Vec::new();
    for _ in 0..300 {
        let mut stream = TcpStream::connect(world.server.gateway).await.unwrap();
        stream.write_all(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\nGET /hea").await.unwrap();
        strangers.push(Box::pin(closed(stream)));
    }
    let newest = strangers.split_off(300 - 256);

    within("the oldest to be closed", join_all(strangers)).await;

    world.get("/v1/me").await;
    within("one more to make room for that", select_all(newest)).await;
    client.prompt(&chat, "still here").await.unwrap();
}

#[tokio::test]
async fn a_user_has_only_so_many_sockets() {
    let world = World::with(Server::builder().variable("USER_CONNECTIONS", 1)).await;
    let open = world.chat("one", json!({})).await;
    names(&shell(&world.project, "true").await.exits(125), "USER_CONNECTIONS");
    let bob = Project::new(&world.server, &world.server.add_user("bob").await);
    shell(&bob, "true").await.success();
    drop(open);
    eventually("a place", async || (shell(&world.project, "true").await.code == 0).then_some(()))
        .await;
}
