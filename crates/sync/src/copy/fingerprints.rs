//! Hashes that tell whether a part of the copy has changed.

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{ContentHash, RelativePath};

use super::ProjectCopy;
use crate::stored;

const SETUP_SCRIPT: &str = ".remote-llm/setup";
#[rustfmt::skip]
const LOCKFILE_ENDINGS: &[&str] = &[
    ".lock", ".lockb", ".lockfile", ".lock.json", ".lock.hcl", "-lock.json", "-lock.yaml",
    "npm-shrinkwrap.json", "go.sum", "Package.resolved", "pylock.toml",
];

#[rustfmt::skip]
const MANIFEST_ENDINGS: &[&str] = &[
    "package.json", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "Cargo.toml", "go.mod",
    "Gemfile", "pom.xml", ".gradle", ".gradle.kts", "composer.json", "mix.exs", ".csproj", ".patch",
];

/// As of the last sync or capture. Both are `None` before the first sync.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprints {
    /// Of all files, and the state of the repository.
    pub whole: Option<ContentHash>,
    /// Of what lies in or below a name at the top that starts with a dot.
    pub settings: Option<ContentHash>,
}

impl ProjectCopy {
    pub fn fingerprints(&mut self) -> Result<Fingerprints, Failure> {
        let Some(state) = self.state() else { return Ok(Fingerprints::default()) };
        let settings =
            state.tree.entries().iter().filter(|(path, _)| path.as_str().starts_with('.'));
        let settings = ContentHash::of(&stored::encode(&Vec::from_iter(settings)));
        let repository = self.head.as_ref().map(|head| (head.version, head.withholding));
        let whole = ContentHash::of(&stored::encode(&(self.tree_id()?, repository)));
        Ok(Fingerprints { whole: Some(whole), settings: Some(settings) })
    }

    /// `None` without a setup script. It changes with the script, a lockfile or the directory.
    pub fn setup_fingerprint(&self) -> Option<String> {
        let state = self.state().filter(|state| state.tree.get(SETUP_SCRIPT).is_some())?;
        let inputs = state.tree.entries().iter().filter(|(path, _)| calls_for_setup(path));
        let inputs = (&state.copy, state.directory, inputs.collect::<Vec<_>>());
        Some(ContentHash::of(&stored::encode(&inputs)).to_string())
    }

    /// Two copies for which this is the same can share what the setup script has made.
    pub fn setup_inputs(&self) -> ContentHash {
        let inputs = self.state().map(|state| {
            let files = state.tree.entries().iter().filter(|(path, _)| may_shape_setup(path));
            (&state.rules, Vec::from_iter(files))
        });
        ContentHash::of(&stored::encode(&inputs))
    }
}

fn calls_for_setup(path: &RelativePath) -> bool {
    path.as_str() == SETUP_SCRIPT
        || LOCKFILE_ENDINGS.iter().any(|ending| path.as_str().ends_with(ending))
        || path.as_str().ends_with(".txt") && path.name().starts_with("requirements")
}

/// Files such as `.npmrc`, `.nvmrc` and `.gitignore` have a dot in front.
fn may_shape_setup(path: &RelativePath) -> bool {
    calls_for_setup(path)
        || path.name().starts_with('.')
        || path.as_str().starts_with(".remote-llm/")
        || MANIFEST_ENDINGS.iter().any(|ending| path.as_str().ends_with(ending))
}
