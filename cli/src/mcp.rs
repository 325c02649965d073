//! `remote-llm mcp`: the gateway as an MCP server on standard input and output.

use remote_llm_client::Setup;
use remote_llm_delegation::{McpServer, Unready};
use remote_llm_protocol::Failure;
use remote_llm_protocol::jobs::NewJob;
use rmcp::{ServerHandler, ServiceExt};

use crate::output::{self, Exit};
use crate::{jobs, view};

const THEN_RESTART: &str = "Then restart this MCP server. Its host must pass GATEWAY_ variables on \
    to it, which Codex does only for those in the server's `env_vars`";

pub async fn serve(setup: &Setup) -> Result<Exit, Failure> {
    // A host may start its servers in a home directory. Synced sessions are still of use there.
    let project = (!setup.options.no_sync).then(|| setup.project()).and_then(|project| {
        project.inspect_err(|failure| output::tell(&view::notices::error(failure))).ok()
    });
    let options = setup.options.clone();
    let (model, effort, allow_hosts) = (options.model, options.effort, options.allow_host);
    let defaults = NewJob { model, effort, allow_hosts, ..NewJob::default() };
    match jobs::delegator_for(setup, project) {
        Ok(delegator) => run(McpServer::new(delegator, defaults)).await,
        Err(failure) => {
            output::tell(&view::notices::error(&failure));
            let hint = failure.hint.as_ref().map(|hint| format!("{hint}. {THEN_RESTART}"));
            run(Unready(Failure { hint, ..failure })).await
        }
    }
}

async fn run(server: impl ServerHandler) -> Result<Exit, Failure> {
    let running = server.serve(rmcp::transport::stdio()).await.map_err(|error| {
        Failure::because("no MCP host is on standard input", &error)
            .hint("add `remote-llm mcp` to your agent's or editor's MCP servers")
    })?;
    running.waiting().await.map_err(|error| Failure::because("the MCP server failed", &error))?;
    Ok(Exit::Done)
}
