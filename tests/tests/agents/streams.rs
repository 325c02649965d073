//! What an agent may write on its standard output and error.

use remote_llm_tests::{AcpClient, Server};
use serde_json::json;

use super::open_chat;

async fn chat_with(model: &str) -> (Server, AcpClient, String) {
    let server = Server::builder().scripted_agent().start().await;
    let token = server.add_user("ann").await;
    let (client, chat) = open_chat(&server, &token, json!({ "model": model })).await;
    (server, client, chat)
}

fn peak_memory(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.split_once("VmHWM:").unwrap().1;
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}

#[tokio::test]
async fn long_lines_that_are_split_inside_a_character_arrive_whole() {
    let (_server, mut client, chat) = chat_with("scripted").await;
    client.prompt(&chat, &format!("big {}\nbig {}", 65 << 10, 10 << 20)).await.unwrap();
    assert!(client.text() == "é".repeat(((65 << 10) + (10 << 20)) / 2));
}

#[tokio::test]
async fn an_endless_line_is_a_clear_error_in_bounded_memory() {
    let (server, mut client, chat) = chat_with("scripted").await;
    client.prompt(&chat, "say first").await.unwrap();
    let before = peak_memory(&server);

    let error = client.prompt(&chat, "endless").await.unwrap_err();

    assert!(error["message"].as_str().unwrap().contains("longer than 32 MiB"), "{error}");
    assert!(peak_memory(&server) - before < 128 << 20);
    client.prompt(&chat, "say again").await.unwrap();
    assert!(client.text().ends_with("again\n"));
}

#[tokio::test]
async fn noise_before_the_handshake_and_in_a_turn_reaches_neither_the_chat_nor_the_log() {
    let (server, mut client, chat) = chat_with("noisy").await;
    client.prompt(&chat, "say a\nnoise\nsay b").await.unwrap();
    assert_eq!(client.text(), "a\nb\n");
    assert!(!server.log().contains("line of noise"));
}

#[tokio::test]
async fn an_agent_that_exits_is_reported_with_its_last_words_though_a_child_holds_its_pipes() {
    let (_server, mut client, chat) = chat_with("scripted").await;
    let prompt = "noise\nrun sleep 600 >/proc/$PPID/fd/1 2>/proc/$PPID/fd/2 &\nexit 7";

    let error = client.prompt(&chat, prompt).await.unwrap_err();

    let message = error["message"].as_str().unwrap();
    assert!(message.contains("scripted exited with status 7"), "{message}");
    assert!(message.contains("a line of noise") && message.len() < 1000, "{message}");
}
