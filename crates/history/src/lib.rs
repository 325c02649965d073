//! Brings the user's git repository to the copy. `docs/internals/git.md` tells how.
//!
//! All that knows git's formats runs at [`home`], and turns a state of the repository into plain
//! files. The [`server`] only keeps those and shows them to the sandbox. Everything here blocks,
//! and nothing knows of a network.

pub mod home;
#[cfg(target_os = "linux")]
pub mod server;
pub mod wire;
