//! Keeps chosen parts of a directory in an object store, and brings them back on another machine.
//!
//! A [`Mirror`] is a chain of numbered commits. Each names the files that changed, and holds or
//! names the blocks that are new. A commit is made only if its number is free, so a writer whose
//! successor has committed can add nothing more. `docs/cluster.md` has the format.

mod bucket;
mod catalog;
mod mirror;
mod packing;
mod restoring;
mod roots;
mod surveying;

pub use self::bucket::Bucket;
pub use self::catalog::Head;
pub use self::mirror::{Extent, Mirror};
pub use self::roots::{Children, Root, Writers};
