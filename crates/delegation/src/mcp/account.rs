//! The tools for a user's sessions and permission decisions.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{McpServer, PageArguments, ToolResult, answer, parse};

#[derive(Deserialize, JsonSchema)]
struct Session {
    /// The id of a session or of a job.
    session: String,
}

#[tool_router(router = account_tools, vis = "pub(super)")]
impl McpServer {
    /// Lists the user's sessions on the server, newest first. Each holds a copy of a project.
    #[tool(annotations(read_only_hint = true))]
    async fn session_list(&self, Parameters(page): Parameters<PageArguments>) -> ToolResult {
        answer(self.delegator.get::<Value>(&page.paging()?.onto("/v1/sessions", None)).await?)
    }

    /// Deletes a session or a job for good, with its chats and any changes that were not applied.
    #[tool(annotations(read_only_hint = false, destructive_hint = true))]
    async fn session_delete(&self, Parameters(arguments): Parameters<Session>) -> ToolResult {
        self.delegator.delete(&parse(&arguments.session)?).await?;
        answer(json!({ "deleted": arguments.session }))
    }

    /// Lists the permission requests that were allowed or denied for the user, newest first.
    #[tool(annotations(read_only_hint = true))]
    async fn approval_list(&self, Parameters(page): Parameters<PageArguments>) -> ToolResult {
        answer(self.delegator.get::<Value>(&page.paging()?.onto("/v1/permissions", None)).await?)
    }
}
