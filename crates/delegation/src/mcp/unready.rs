//! What a host gets when there is no way to a gateway. Hosts show their user what a tool answers,
//! but not why a server has exited.

use remote_llm_protocol::Failure;
use rmcp::handler::server::tool::IntoCallToolResult;
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool_handler};

use super::{McpServer, Refusal};

/// Lists the usual tools, and fails each call with the reason.
pub struct Unready(pub Failure);

#[tool_handler(router = McpServer::tools(), name = "remote-llm")]
impl ServerHandler for Unready {
    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Refusal(self.0.clone()).into_call_tool_result()
    }
}
