use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// What happens on this machine for the agent. The client makes these and their ids itself, and no
/// frame of the gateway's can. Their texts hold no control or invisible character.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "kind")]
pub enum LocalEvent {
    /// Stands until [`Self::Settled`] names it. The command must be shown whole and as it is.
    CommandAsked {
        id: String,
        command: String,
        shell: String,
        directory: String,
        /// Such as `3 lines, 120 characters`, which tells the user whether they see all of it.
        size: String,
        /// How many changes wait for the user, and so are not on the disk.
        waiting_changes: usize,
    },
    /// Whether agents may use one of the user's MCP servers in this project. It stands likewise.
    ServerAsked {
        id: String,
        name: String,
        /// The file that names it, or the editor.
        source: String,
        /// Its command line or its URL.
        target: String,
        /// Where its program starts.
        directory: Option<String>,
        /// The names of the variables or headers that it is given.
        variables: Vec<String>,
    },
    /// The question needs no answer any more.
    Settled {
        id: String,
    },
    /// A command that was allowed, or one call of an MCP server.
    Started {
        id: String,
        title: String,
    },
    /// More of a command's output.
    Output {
        id: String,
        text: String,
    },
    Ended {
        id: String,
        ok: bool,
        outcome: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum LocalAnswer {
    /// A command once, or a server for the project.
    Allow,
    /// A server is asked about again in the next chat.
    Deny,
    /// A server is not asked about again in the project.
    Never,
}
