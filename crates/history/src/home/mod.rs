//! The client's end. It reads the user's repository and writes nothing there.
//!
//! [`State::read`] runs before a prompt leaves, and must be quick. [`Packing`] runs beside the turn.

mod chain;
mod cut;
mod filters;
mod git;
mod goal;
mod index;
mod layer;
mod notice;
mod outbox;
mod packing;
mod plan;
mod render;
mod settings;
mod snapshot;
mod stand_ins;
mod state;
mod withheld;

pub use self::git::Children;
pub use self::notice::Notice;
pub use self::outbox::Outbox;
pub use self::packing::Packing;
pub use self::state::State;
