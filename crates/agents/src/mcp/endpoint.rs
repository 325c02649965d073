//! Offers the tools to an outside agent as one stdio MCP server. That server is our own program,
//! which only joins its standard streams to a port on the sandbox's loopback.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;

use remote_llm_mcp::checked_lines;
use remote_llm_protocol::{Failure, acp};
use remote_llm_sandbox::Sandbox;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::McpTools;

/// The first argument that makes the server's program the shim. The second is the port.
pub const SHIM_ARGUMENT: &str = "--internal-mcp-shim";

/// Agents put this before each tool's name.
const SERVER_NAME: &str = "team";
const MAX_CONNECTIONS: usize = 8;

/// Serves until it is dropped.
pub struct McpEndpoint {
    program: PathBuf,
    port: u16,
    _serving: AbortOnDropHandle<()>,
}

impl McpEndpoint {
    pub(super) async fn open(tools: McpTools, sandbox: &Sandbox) -> Result<Self, Failure> {
        let listener = sandbox.listen().await?;
        let adopt = || {
            listener.set_nonblocking(true)?;
            io::Result::Ok((listener.local_addr()?.port(), TcpListener::from_std(listener)?))
        };
        let (port, listener) =
            adopt().map_err(|error| Failure::because("cannot offer the MCP tools", &error))?;
        let serving = AbortOnDropHandle::new(tokio::spawn(accept(listener, tools)));
        Ok(Self { program: sandbox.own_program().into(), port, _serving: serving })
    }

    /// For `mcpServers` in `session/new` and `session/load`.
    pub fn acp_server(&self) -> acp::McpServer {
        let arguments = vec![SHIM_ARGUMENT.into(), self.port.to_string()];
        acp::McpServer::Stdio(acp::McpServerStdio::new(SERVER_NAME, &self.program).args(arguments))
    }
}

/// The sandbox's side. It ends when either end does.
pub fn shim(port: Option<OsString>) -> io::Result<()> {
    let port = port.unwrap_or_default().to_string_lossy().parse().map_err(io::Error::other)?;
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nodelay(true)?;
    let upward = socket.try_clone()?;
    std::thread::spawn(move || {
        _ = forward(io::stdin(), &upward);
        upward.shutdown(std::net::Shutdown::Write)
    });
    forward(&socket, io::stdout())
}

/// Not `io::copy`, whose splice holds the lock of a pipe while it waits for the socket.
fn forward(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    to.flush()
}

async fn accept(listener: TcpListener, tools: McpTools) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            _ = socket.set_nodelay(true);
            let relay = ToolServer(tools.clone());
            let (input, output) = socket.into_split();
            let socket = (checked_lines(input), output);
            connections.spawn(async move { relay.serve(socket).await.ok()?.waiting().await.ok() });
        }
    }
}

struct ToolServer(McpTools);

impl ServerHandler for ToolServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = ListToolsResult::with_all_items(self.0.list().cloned().collect());
        Ok(tools.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = self.0.call(&request.name, request.arguments.unwrap_or_default());
        let result = context.ct.run_until_cancelled(call).await;
        let result = result.unwrap_or_else(|| Err(Failure::other("the call was cancelled")));
        // As a result and not a protocol error, so that the model reads why.
        let failed =
            |failure: Failure| CallToolResult::error(vec![ContentBlock::text(failure.message)]);
        Ok(CallToolResponse::Complete(result.unwrap_or_else(failed)))
    }
}
