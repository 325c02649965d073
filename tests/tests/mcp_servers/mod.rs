//! The servers of `MCP_CONFIG`, through the real binaries.

pub mod http;
mod real;
mod stdio;

use remote_llm_tests::{Output, Project, Reply, Server, ServerBuilder};
use serde_json::{Value, json};

const FIXTURE: &str = include_str!("fixture.py");
const SECRET: &str = "made-up-5d1c9e07";

/// A server with these MCP servers, and a user's project.
struct Setting {
    server: Server,
    project: Project,
}

impl Setting {
    async fn new(builder: ServerBuilder, servers: Value) -> Self {
        let server = builder
            .file("mcp.json", &json!({ "mcpServers": servers }).to_string())
            .file("tools/fixture.py", FIXTURE)
            .variable("MCP_CONFIG", "{dir}/mcp.json")
            .variable("DOCS_TOKEN", SECRET)
            .start()
            .await;
        let project = Project::new(&server, &server.add_user("ann").await);
        Self { server, project }
    }

    /// A turn of `gpt` that makes these calls. Gives their results, and what the client printed.
    async fn call(&self, options: &[&str], calls: &[(&str, Value)]) -> (Vec<String>, Output) {
        let add = |reply: Reply, (name, arguments): &(&str, Value)| {
            reply.tool_call(name, arguments.clone())
        };
        self.server.provider.push(calls.iter().fold(Reply::new(), add));
        self.server.provider.push(Reply::new().text("Done."));
        let output = self.project.run(&[options, &["--model", "gpt", "-p", "Go"]].concat()).await;
        let output = output.success();
        let request = self.server.provider.requests().pop().unwrap();
        (request.tool_results().into_iter().map(String::from).collect(), output)
    }
}

fn command(text: &str) -> Value {
    json!({ "command": text })
}
