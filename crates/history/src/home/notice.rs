//! What the user is told of their history, each thing once for a project.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::path::Path;

use remote_llm_sync::stored;

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// Not for a user who has set `remote-llm.history` themselves.
    HistoryGoes,
    ServerTakesNone,
    PartialClone,
    Submodules,
    Capped,
    /// Why the history could not go.
    FellBack(String),
    /// Why not even a single commit could.
    Failed(String),
}

/// Each notice's text, and whether it has been told.
type Told = BTreeMap<String, bool>;

impl Notice {
    /// Keeps it for [`take_untold`](Self::take_untold), which may be in the client's next run.
    pub fn post(&self, directory: &Path) {
        let (file, text) = (directory.join("notices"), self.to_string());
        let mut told: Told = stored::load(&file).ok().flatten().unwrap_or_default();
        if let Entry::Vacant(entry) = told.entry(text) {
            entry.insert(false);
            stored::save(&file, &told).ok();
        }
    }

    pub fn take_untold(directory: &Path) -> Vec<String> {
        let file = directory.join("notices");
        let mut told: Told = stored::load(&file).ok().flatten().unwrap_or_default();
        let untold = told.iter_mut().filter_map(|(text, is_told)| {
            (!std::mem::replace(is_told, true)).then(|| text.clone())
        });
        let untold: Vec<_> = untold.collect();
        if !untold.is_empty() {
            // At worst they are told again.
            stored::save(&file, &told).ok();
        }
        untold
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::HistoryGoes => {
                "Git history goes to the server, with commit messages and all file names, but not \
                 the content of withheld files. To stop that: git config remote-llm.history false"
            }
            Self::ServerTakesNone => {
                "This server takes no git history, so the copy has a single commit."
            }
            Self::PartialClone => {
                "This is a partial clone, so the copy has a single commit in place of its history."
            }
            Self::Submodules => {
                "Each submodule has a single commit in the copy, and none can be made there."
            }
            Self::Capped => {
                "This repository is past the server's cap on history, so the copy has only the \
                 newest commits, as a shallow clone does."
            }
            Self::FellBack(cause) => {
                &format!("Git history could not go ({cause}), so the copy has a single commit.")
            }
            Self::Failed(cause) => &format!("Git does not work in the copy: {cause}"),
        };
        formatter.write_str(text)
    }
}
