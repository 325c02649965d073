//! Turns what happens in a chat into lines of styled text. Nothing here touches the terminal.

pub mod commits;
pub mod comparison;
pub mod figures;
pub mod local;
pub mod notices;
pub mod patch;
pub mod paths;
pub mod question;
pub mod rows;
pub mod summary;
pub mod task;
pub mod transcript;
pub mod wrap;

mod details;
mod highlight;
mod inline;
mod markdown;
mod tool;
