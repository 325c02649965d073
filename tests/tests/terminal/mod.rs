//! The `remote-llm` binary as its users meet it: in a terminal, and in scripts.

mod chat;
mod commands;
mod connection;
mod conversation;
mod input;
mod output;
mod permissions;
mod picture;
mod scripts;
mod timeline;
mod two_machines;

use remote_llm_tests::{Project, Reply, Server};
use serde_json::json;

const FOCUS_GAINED: &str = "\x1b[I";
const FOCUS_LOST: &str = "\x1b[O";

/// A server with `gpt` and the scripted agent, and a project that holds `notes.txt`.
async fn start() -> (Server, Project) {
    let server = Server::builder().scripted_agent().start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("notes.txt", "one\ntwo\n");
    project.commit();
    (server, project)
}

fn edit_notes(old: &str, new: &str) -> Reply {
    Reply::new()
        .tool_call("edit_file", json!({"path": "notes.txt", "old_text": old, "new_text": new}))
}
