//! Going back, for an editor that knows only ACP.

use remote_llm_tests::Reply;

use super::desk;
use super::editor::Editor;

#[tokio::test]
async fn slash_commands_rewind_fork_and_retry() {
    let (server, project) = desk().await;
    server.provider.push(Reply::new().text("Another answer."));
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    let mut said = async |text: &str| {
        editor.frames.clear();
        editor.prompt(&chat, text).await.unwrap();
        editor.text("agent_message_chunk")
    };
    said("write one.txt 1").await;
    said("write two.txt 2").await;

    assert!(said("/rewind").await.contains("2. write two.txt 2"));
    said("/rewind 2").await;
    assert!(project.exists("one.txt") && !project.exists("two.txt"));
    assert!(said("/fork").await.contains("The fork is the chat"));
    let both = said("/retry gpt").await;
    assert!(both.contains("+++ b/one.txt") && both.contains("Another answer."), "{both}");
    said("/keep retry").await;
    assert!(!project.exists("one.txt"));
}
