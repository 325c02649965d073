use remote_llm_tests::{AcpClient, Output, Project, Reply, Request, Server};
use serde_json::{Value, json};

const EXAMPLES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/agents/profiles/examples.toml");

/// A server that has the real agents, with one user and a project.
pub struct Setting {
    pub agent: &'static str,
    pub server: Server,
    pub user: String,
    pub token: String,
    pub project: Project,
}

impl Setting {
    pub async fn new(agent: &'static str) -> Self {
        let server =
            Server::builder().real_agents().variable("AGENTS_CONFIG", EXAMPLES).start().await;
        server.provider.respond_with(move |request| side_reply(agent, request));
        let (user, token) = server.create_user(json!({"name": "ann"})).await;
        Self { agent, project: Project::new(&server, &token), server, user, token }
    }

    /// A model that the agent calls with the tools below.
    pub fn model(&self) -> String {
        let id = match self.agent {
            "claude" => "claude-sonnet-5",
            "gemini" => "gemini-2.5-pro",
            "grok" => "grok-4.5",
            _ => "gpt-5.5",
        };
        format!("{}/{id}", self.agent)
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        self.project.run(&[&["--model", &self.model()], arguments].concat()).await
    }

    pub async fn chat(&self, mode: &str) -> (AcpClient, String) {
        crate::agents::open_chat(
            &self.server,
            &self.token,
            json!({"model": self.model(), "mode": mode}),
        )
        .await
    }

    pub async fn change_user(&self, fields: Value) {
        self.server.change_user(&self.user, fields).await;
    }

    pub async fn tokens_used(&self) -> u64 {
        self.server.tokens_used(&self.token).await
    }

    /// Queues the model's next replies, and a last one that says "done".
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        for reply in replies.into_iter().chain([Reply::new().text("done")]) {
            self.server.provider.push(reply);
        }
    }

    pub fn last_call(&self) -> Request {
        let requests = self.server.provider.requests();
        requests.into_iter().rfind(|request| is_main_call(self.agent, request)).unwrap()
    }

    pub fn runs(&self, command: &str) -> Reply {
        let arguments = match self.agent {
            "codex" => json!({ "cmd": command }),
            "gpt" => json!({ "command": command }),
            _ => json!({"command": command, "description": "A command"}),
        };
        Reply::new().tool_call(shell_tool(self.agent), arguments)
    }

    /// Makes a file that holds `line`, with the agent's own tool for that.
    pub fn writes(&self, name: &str, line: &str) -> Reply {
        let content = format!("{line}\n");
        let file = json!({"file_path": format!("/project/{name}"), "content": content});
        let patch = format!("*** Begin Patch\n*** Add File: {name}\n+{line}\n*** End Patch");
        let (tool, arguments) = match self.agent {
            "claude" => ("Write", file),
            "codex" => return self.runs(&format!("apply_patch <<'END'\n{patch}\nEND")),
            "gemini" => ("write_file", file),
            "gpt" => ("write_file", json!({"path": name, "content": content})),
            "grok" => ("write", file),
            _ => ("apply_patch", json!({ "patchText": patch })),
        };
        Reply::new().tool_call(tool, arguments)
    }
}

/// Agents also ask for titles and the like, without their tools.
pub fn side_reply(agent: &str, request: &Request) -> Option<Reply> {
    (!is_main_call(agent, request)).then(|| Reply::new().text("A title"))
}

fn is_main_call(agent: &str, request: &Request) -> bool {
    let telling = if agent == "codex" { "list_agent_models" } else { shell_tool(agent) };
    request.tools.iter().any(|tool| tool == telling)
}

fn shell_tool(agent: &str) -> &'static str {
    match agent {
        "claude" => "Bash",
        "codex" => "exec_command",
        "gemini" => "run_shell_command",
        "gpt" => "run_command",
        "grok" => "run_terminal_command",
        _ => "bash",
    }
}
