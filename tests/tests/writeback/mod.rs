//! A turn's changes on the developer's disk, through the real client and server.

mod commands;
mod commits;
mod during_a_turn;
mod own_work;
mod review;

use remote_llm_tests::{Hold, Output, Project, Reply, Server};
use serde_json::json;

struct Desk {
    server: Server,
    token: String,
    project: Project,
}

impl Desk {
    /// A project with these files, committed.
    async fn with(files: &[(&str, &str)]) -> Self {
        let server = Server::start().await;
        let token = server.add_user("ann").await;
        let project = Project::new(&server, &token);
        files.iter().for_each(|(path, text)| project.write(path, text));
        project.commit();
        Self { server, token, project }
    }

    /// Runs the client with these words as its arguments.
    async fn run(&self, words: &str) -> Output {
        self.project.run(&Vec::from_iter(words.split(' '))).await
    }

    async fn exec(&self, script: &str) -> Output {
        self.project.run(&["exec", "--", "sh", "-c", script]).await
    }

    /// A turn in which the agent runs `script`, and the user then does `meanwhile`.
    async fn turn(&self, script: &str, meanwhile: impl FnOnce(&Project)) -> Output {
        let (provider, hold) = (&self.server.provider, Hold::new());
        provider.push(Reply::new().tool_call("run_command", json!({ "command": script })));
        provider.push(Reply::new().hold(&hold).text("Done."));
        let client = self.project.spawn(&["--model", "gpt", "-p", "Edit."]);
        hold.reached().await;
        meanwhile(&self.project);
        hold.release();
        client.finish().await
    }

    /// Whether the provider gets all these words with the chat's next prompt.
    async fn agent_hears(&self, words: &[&str]) -> bool {
        self.server.provider.push(Reply::new().text("I see."));
        let output = self.run("--continue -p Next.").await;
        assert!(output.stdout.contains("I see."), "{output:?}");
        let request = self.server.provider.requests().pop().unwrap();
        words.iter().all(|word| request.mentions(word))
    }
}

/// Thirty numbered lines, with some of them replaced.
fn numbered(edits: &[(usize, &str)]) -> String {
    let mut lines = Vec::from_iter((1..=30).map(|number| number.to_string()));
    edits.iter().for_each(|(number, text)| lines[number - 1] = text.to_string());
    lines.join("\n") + "\n"
}
