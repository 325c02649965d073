//! The user's own rules, for paths that are in no scan, such as those in git's history.

use remote_llm_protocol::files::{ContentHash, RelativePath};

use super::rules::{Rules, Verdict};

#[derive(Clone)]
pub struct Exclusions {
    /// From `.remotellmignore`.
    pub(super) rules: Rules,
    pub(super) hidden: Option<RelativePath>,
}

impl Exclusions {
    /// As they would be with this `.remotellmignore`.
    #[must_use]
    pub fn with_file(&self, bytes: &[u8]) -> Self {
        let rules = Rules::new(false).with("", "", &super::decode_own_file(bytes));
        Self { rules, hidden: self.hidden.clone() }
    }

    /// Whether a file at this path would stay here.
    pub fn excludes(&self, path: &str) -> bool {
        let parents = path.match_indices('/').map(|(at, _)| (&path[..at], true));
        parents.chain([(path, false)]).any(|(part, is_directory)| {
            self.hidden.as_ref().is_some_and(|hidden| hidden.as_str() == part)
                || self.rules.judge(part, is_directory) == Verdict::Ignore
        })
    }

    /// Whether a `!` pattern lets this file go, although it looks like a secret.
    pub fn lets_go(&self, path: &str) -> bool {
        self.rules.judge(path, false) == Verdict::Include
    }

    /// Exclusions with the same digest give the same verdicts.
    pub fn digest(&self) -> ContentHash {
        let hidden = self.hidden.as_ref().map_or("", RelativePath::as_str);
        ContentHash::of(format!("{} {hidden}", self.rules.digest()).as_bytes())
    }
}

impl Default for Exclusions {
    fn default() -> Self {
        Self { rules: Rules::new(false), hidden: None }
    }
}
