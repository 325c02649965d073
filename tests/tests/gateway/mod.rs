//! The server as an operator starts it, and the gateway's own rules.

mod chats;
mod conversation;
mod damage;
mod faults;
mod jobs;
mod limits;
mod setup;
mod starting;

use remote_llm_tests::World;
