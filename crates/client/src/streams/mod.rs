//! What goes on in a session's sandbox beside its turns: programs, ports, and edits meanwhile.

mod forwarder;
mod listener;
mod mirror;
mod ports;
mod program;
mod remembered;
mod tether;
mod warm_up;

pub use remote_llm_link::{Program, Signal, Terminal, WindowSize};

pub use self::ports::{PortEvent, PortOptions, Ports};
pub use self::program::{ProgramEvent, ProgramHandle};
pub use self::remembered::RememberedPorts;
