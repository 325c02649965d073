//! The user's own MCP servers. They run here, and the gateway learns only their names and tools.

mod decisions;
mod entry;
mod sources;
mod spec;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use remote_llm_mcp::{Listing, Server};
use remote_llm_protocol::clip::clip;
use remote_llm_protocol::local::{LocalServer, MOST_LISTING_BYTES, MOST_SERVERS, reveal};
use remote_llm_protocol::{Failure, acp};
use rmcp::model::{CallToolResult, JsonObject};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub use self::decisions::{ServerDecision, ServerDecisions};
use self::sources::Named;
use self::spec::Spec;
use super::requests::Task;
use super::user::{User, new_id};
use super::{LocalAnswer, LocalEvent, Place};
use crate::transfer::blocking;

const SHOWN_ARGUMENT_BYTES: usize = 2000;

pub struct Servers {
    of_editor: Vec<acp::McpServer>,
    running: OnceCell<BTreeMap<String, Running>>,
}

struct Running {
    server: Server<Spec>,
    /// The gateway can call no others.
    tools: Vec<String>,
    offered: LocalServer,
}

impl Servers {
    pub fn new(of_editor: Vec<acp::McpServer>) -> Self {
        Self { of_editor, running: OnceCell::new() }
    }

    /// If the prompt is `over` first, or would have to ask and may not, the next one begins again.
    pub async fn offer(
        &self,
        user: &User,
        place: &Place,
        may_ask: bool,
        over: &CancellationToken,
    ) -> Vec<LocalServer> {
        let start = async || {
            let allowed = self.allowed(user, place, may_ask, over).await.ok_or(())?;
            over.run_until_cancelled(start_all(user, allowed)).await.ok_or(())
        };
        let running = self.running.get_or_try_init(start).await;
        running.iter().flat_map(|it| it.values()).map(|it| it.offered.clone()).collect()
    }

    async fn allowed(
        &self,
        user: &User,
        place: &Place,
        may_ask: bool,
        over: &CancellationToken,
    ) -> Option<Vec<Spec>> {
        let (project, of_editor) = (place.project.clone(), self.of_editor.clone());
        let (found, problems) = blocking(move || {
            let (named, problems) = sources::read(&of_editor, &project.root);
            let resolve = |named: Named| {
                let spec = Spec::of(&named, &project);
                let fingerprint =
                    spec.as_ref().map_or_else(|_| named.fingerprint(), Spec::fingerprint);
                (spec, named, fingerprint)
            };
            (Vec::from_iter(named.into_iter().map(resolve)), problems)
        })
        .await;
        let decisions = ServerDecisions::of(&place.project, &place.http);
        if !may_ask && found.iter().any(|(_, it, print)| decisions.find(&it.name, print).is_none())
        {
            return None;
        }
        for problem in problems {
            user.warn(problem).await;
        }
        let (mut allowed, mut unasked) = (Vec::new(), Vec::new());
        for (spec, named, fingerprint) in found {
            let (spec, is_allowed) = match (decisions.find(&named.name, &fingerprint), spec) {
                (Some(false), _) | (Some(true), Err(_)) => continue,
                (Some(true), Ok(spec)) => {
                    allowed.push(spec);
                    continue;
                }
                (None, Ok(_)) if user.is_away => {
                    unasked.push(format!("{:?}", named.name));
                    continue;
                }
                // It is said once, and again when the settings change.
                (None, Err(failure)) => {
                    let what =
                        format!("your MCP server {:?} of {} is left out", named.name, named.source);
                    user.warn(failure.context(what)).await;
                    (None, false)
                }
                (None, Ok(spec)) => match user.ask(|id| spec.question(id), over.cancelled()).await?
                {
                    LocalAnswer::Allow => (Some(spec), true),
                    LocalAnswer::Never => (None, false),
                    LocalAnswer::Deny => continue,
                },
            };
            allowed.extend(spec);
            if let Err(failure) = decisions.save(&named.name, fingerprint, is_allowed) {
                user.warn(failure).await;
            }
        }
        if !unasked.is_empty() {
            let message =
                format!("these MCP servers of yours are left out: {}", unasked.join(", "));
            user.warn(
                Failure::other(message).hint("a chat in this project asks whether to use them"),
            )
            .await;
        }
        Some(allowed)
    }
}

async fn start_all(user: &User, specs: Vec<Spec>) -> BTreeMap<String, Running> {
    let (mut running, mut room) = (BTreeMap::new(), MOST_LISTING_BYTES);
    for started in join_all(specs.into_iter().map(start)).await {
        let fitting = started.and_then(|started| {
            let LocalServer { name, instructions, tools } = &started.offered;
            let left = room.checked_sub(name.len() + instructions.len() + tools.len());
            room = left.filter(|_| running.len() < MOST_SERVERS).ok_or_else(|| {
                Failure::other(format!("the MCP server {name:?} is left out")).hint(format!(
                    "a chat takes {MOST_SERVERS} servers, whose tools may fill {MOST_LISTING_BYTES} bytes"
                ))
            })?;
            Ok(started)
        });
        match fitting {
            Ok(started) => drop(running.insert(started.offered.name.clone(), started)),
            Err(failure) => user.warn(failure).await,
        }
    }
    running
}

async fn start(spec: Spec) -> Result<Running, Failure> {
    let (name, entry) = (spec.name.clone(), spec.entry.clone());
    let server = Server::new(spec);
    let Listing { mut tools, instructions } = server.list().await?;
    tools.retain(|tool| entry.has_tool(&tool.name));
    let offered = LocalServer { name, instructions, tools: serde_json::json!(tools).to_string() };
    Ok(Running { server, tools: tools.into_iter().map(|tool| tool.name.into()).collect(), offered })
}

impl Task {
    pub async fn tool(
        &self,
        server: &str,
        tool: &str,
        arguments: &str,
    ) -> Result<CallToolResult, Failure> {
        let (user, servers) = (&self.shared.user, &self.shared.servers);
        // A client that has joined a running turn has started none yet.
        servers.offer(user, &self.place, true, &self.withdrawn).await;
        let running = servers.running.get().and_then(|running| running.get(server));
        let running = running.filter(|running| running.tools.iter().any(|name| name == tool));
        let running =
            running.ok_or_else(|| Failure::other("the user has not allowed this tool"))?;
        let arguments: JsonObject = serde_json::from_str(arguments)
            .map_err(|error| Failure::because("the arguments are no JSON object", &error))?;
        self.begin().await?;

        let shown = clip(&serde_json::json!(arguments).to_string(), SHOWN_ARGUMENT_BYTES);
        let (id, title) = (new_id(), reveal(&format!("{server}: {tool} {shown}")));
        user.show(LocalEvent::Started { id: id.clone(), title }).await;
        let result = self.unless_withdrawn(running.server.call(tool, arguments)).await.flatten();
        let (ok, outcome) = match &result {
            Ok(result) if result.is_error == Some(true) => (false, "failed".to_owned()),
            Ok(_) => (true, "done".to_owned()),
            Err(failure) => (false, reveal(&failure.message)),
        };
        user.show(LocalEvent::Ended { id, ok, outcome }).await;
        result
    }
}
