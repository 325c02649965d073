//! Connects to a gateway, reconnects and drives a turn. It has no terminal code: the terminal
//! client, the ACP bridge and the MCP server are each a face over [`Chat`].

pub mod mentions;
pub mod personal;
pub mod streams;
pub mod transfer;

mod address;
mod chat;
mod http;
mod identity;
mod jobs;
mod logins;
mod offers;
mod options;
mod project;
mod queries;
mod retry;
mod sessions;
mod setup;
mod sharing;
mod sign_in;
mod socket;
mod state;
mod timeline;

pub use address::GatewayUrl;
pub use chat::{
    Chat, ChatEvent, ChatEvents, ChatOptions, Finished, Opened, Permission, Prompt, Question,
    SoFar, Target, Update,
};
pub use chat::{LocalAnswer, LocalEvent, ServerDecision, ServerDecisions};
pub use http::{Http, Login};
pub use jobs::LocalWorkspace;
pub use logins::Logins;
pub use offers::{Offered, Whose};
pub use options::{Options, parse_port};
pub use project::Project;
pub use sessions::Siblings;
pub use setup::{Setup, find_chat, only_match, reopen};
pub use sign_in::SignIn;
pub use state::State;
pub use timeline::{Attempt, Comparison, Forked, Rewound, Timeline};
