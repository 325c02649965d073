//! Which parts of a directory a save looks at.

/// A file, or a directory with what is below it.
#[derive(Clone, Debug)]
pub struct Root {
    /// From the mirrored directory, with `/` between the names.
    pub path: String,
    pub writers: Writers,
    pub children: Children,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writers {
    Server,
    /// The server, which never changes a file in place. Equal files come back as hard links.
    ServerOnce,
    /// Anything may lie there. What cannot be read, or is past a limit, is left out.
    Sandbox,
}

/// Which of the names directly in a root are looked at.
#[derive(Clone, Copy, Debug)]
pub enum Children {
    All,
    /// The others count as deleted.
    Only(&'static [&'static str]),
    /// These stay in the mirror as they are.
    Except(&'static [&'static str]),
}

impl Root {
    pub fn new(path: impl Into<String>, writers: Writers) -> Self {
        Self { path: path.into(), writers, children: Children::All }
    }

    pub fn with(self, children: Children) -> Self {
        Self { children, ..self }
    }
}

impl Children {
    pub(crate) fn takes(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&name),
            Self::Except(names) => !names.contains(&name),
        }
    }

    pub(crate) fn spares(self, name: &str) -> bool {
        matches!(self, Self::Except(names) if names.contains(&name))
    }
}
