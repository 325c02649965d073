use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::figures::binary_bytes;

/// How much may travel. The operator sets this, and clients learn it from the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    /// Also for what an agent made, and what `.remotellmignore` lets go.
    pub tracked: Cap,
    pub untracked: Cap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cap {
    pub file_bytes: u64,
    pub files: u64,
    pub total_bytes: u64,
}

impl Caps {
    /// A file is held in memory on its way, so no setting allows more than this.
    pub const MOST_FILE_BYTES: u64 = 256 << 20;

    /// What a whole tree may hold, for an end that cannot tell which files git tracks.
    pub fn together(&self) -> Cap {
        let Self { tracked, untracked } = self;
        Cap {
            file_bytes: tracked.file_bytes.max(untracked.file_bytes).min(Self::MOST_FILE_BYTES),
            files: tracked.files.saturating_add(untracked.files),
            total_bytes: tracked.total_bytes.saturating_add(untracked.total_bytes),
        }
    }
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            tracked: Cap { file_bytes: 16 << 20, files: 200_000, total_bytes: 2 << 30 },
            untracked: Cap { file_bytes: 1 << 20, files: 20_000, total_bytes: 256 << 20 },
        }
    }
}

/// The ignore rules that hold in a project and that the files in its copy do not show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreRules {
    /// By directory, which is empty for the root. No rule from above holds in a repository.
    pub repositories: BTreeMap<String, RepositoryRules>,
    /// By directory, the text of each `.gitignore` that is itself ignored.
    pub ignored_files: BTreeMap<String, String>,
    /// The text of `.remotellmignore`, if git ignores it.
    pub own_file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryRules {
    pub ignore_case: bool,
    /// The ignore files outside the project, outermost first: the way from each, and its text.
    pub outer_files: Vec<(String, String)>,
}

/// Something that does not travel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
pub struct Skipped {
    /// For people to read. It ends with `/` if it is a whole directory.
    pub path: String,
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum SkipReason {
    Ignored,
    Excluded,
    Dependencies,
    Secret,
    TooLarge { cap: u64 },
    TooMany { cap: u64 },
    TooMuch { cap: u64 },
    LinkLeaves,
    Name,
    Special,
    Unreadable,
    Hidden,
    Encrypted,
    TooManyRules,
    TooManyNames,
}

impl SkipReason {
    /// Most projects have such paths, so a chat does not mention them.
    pub fn is_routine(self) -> bool {
        matches!(
            self,
            Self::Ignored
                | Self::Excluded
                | Self::Dependencies
                | Self::Secret
                | Self::Hidden
                | Self::Encrypted
        )
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Ignored => write!(formatter, "ignored by git's rules"),
            Self::Excluded => write!(formatter, "excluded by .remotellmignore"),
            Self::Dependencies => write!(formatter, "a dependency tree"),
            Self::Secret => write!(formatter, "looks like a secret"),
            Self::TooLarge { cap } => write!(formatter, "larger than {}", binary_bytes(cap)),
            Self::TooMany { cap } => write!(formatter, "past the cap of {cap} files"),
            Self::TooMuch { cap } => {
                write!(formatter, "past the cap of {} in all", binary_bytes(cap))
            }
            Self::LinkLeaves => write!(formatter, "a link that may lead out of the project"),
            Self::Name => write!(formatter, "a name that cannot be synced"),
            Self::Special => write!(formatter, "not a file or a link"),
            Self::Unreadable => write!(formatter, "cannot be read"),
            Self::Hidden => write!(formatter, "remote-llm's own state"),
            Self::Encrypted => write!(formatter, "git stores it encrypted"),
            Self::TooManyRules => write!(formatter, "its ignore rules are too long to apply"),
            Self::TooManyNames => write!(formatter, "more or longer names than a copy may hold"),
        }
    }
}
