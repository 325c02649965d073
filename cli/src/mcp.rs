//! `remote-llm mcp`: the gateway as an MCP server on standard input and output.

use remote_llm_client::Setup;
use remote_llm_delegation::McpServer;
use remote_llm_protocol::Failure;
use remote_llm_protocol::jobs::NewJob;
use rmcp::ServiceExt;

use crate::output::{self, Exit};
use crate::{jobs, view};

pub async fn serve(setup: &Setup) -> Result<Exit, Failure> {
    // A host may start its servers in a home directory. Synced sessions are still of use there.
    let project = (!setup.options.no_sync).then(|| setup.project()).and_then(|project| {
        project.inspect_err(|failure| output::tell(&view::notices::error(failure))).ok()
    });
    let options = setup.options.clone();
    let (model, effort, allow_hosts) = (options.model, options.effort, options.allow_host);
    let defaults = NewJob { model, effort, allow_hosts, ..NewJob::default() };
    let server = McpServer::new(jobs::delegator_for(setup, project)?, defaults);
    let running = server.serve(rmcp::transport::stdio()).await.map_err(|error| {
        Failure::because("no MCP host is on standard input", &error)
            .hint("add `remote-llm mcp` to your agent's or editor's MCP servers")
    })?;
    running.waiting().await.map_err(|error| Failure::because("the MCP server failed", &error))?;
    Ok(Exit::Done)
}
