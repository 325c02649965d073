//! The prompts that were typed in this project, for Up, Down and the search.

use std::path::PathBuf;

use remote_llm_client::{Project, State};
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const MAX_PROMPTS: usize = 500;
/// A longer prompt was pasted, and is not kept.
const MAX_PROMPT_BYTES: usize = 16 << 10;

pub struct PromptHistory {
    state: State,
    path: PathBuf,
    prompts: Vec<String>,
    /// While browsing: where we are, and what had been typed before.
    position: Option<(usize, String)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    version: u32,
    prompts: Vec<String>,
}

impl PromptHistory {
    pub fn open(state: &State, project: &Project) -> Self {
        let path = project.state_directory.join("history.json");
        let prompts = read(&path).prompts;
        Self { state: state.clone(), path, prompts, position: None }
    }

    /// The oldest first.
    pub fn prompts(&self) -> &[String] {
        &self.prompts
    }

    /// The file is read again first, since another terminal may have added to it.
    pub fn add(&mut self, prompt: &str) -> Result<(), Failure> {
        self.position = None;
        if prompt.len() > MAX_PROMPT_BYTES {
            return Ok(());
        }
        let mut stored = read(&self.path);
        if stored.version > FORMAT {
            let path = self.path.display();
            return Err(Failure::other(format!(
                "{path} is from a newer remote-llm, so it is not added to"
            )));
        }
        for prompts in [&mut self.prompts, &mut stored.prompts] {
            prompts.retain(|earlier| earlier != prompt);
            prompts.push(prompt.to_owned());
            prompts.drain(..prompts.len().saturating_sub(MAX_PROMPTS));
        }
        stored.version = FORMAT;
        self.state.replace(&self.path, serde_json::json!(stored).to_string().as_bytes())
    }

    /// The next older prompt that starts with what had been typed.
    pub fn older(&mut self, shown: &str) -> Option<String> {
        self.position.take_if(|(index, _)| self.prompts[*index] != shown);
        let (from, draft) = self.position.clone().unwrap_or((self.prompts.len(), shown.to_owned()));
        let index = self.prompts[..from].iter().rposition(|prompt| prompt.starts_with(&draft))?;
        self.position = Some((index, draft));
        Some(self.prompts[index].clone())
    }

    /// The next newer one, and after the last what had been typed.
    pub fn newer(&mut self, shown: &str) -> Option<String> {
        let (from, draft) =
            self.position.take().filter(|(index, _)| self.prompts[*index] == shown)?;
        let mut later = from + 1..self.prompts.len();
        let Some(index) = later.find(|index| self.prompts[*index].starts_with(&draft)) else {
            return Some(draft);
        };
        self.position = Some((index, draft));
        Some(self.prompts[index].clone())
    }
}

/// A history that is missing or damaged starts again.
fn read(path: &std::path::Path) -> Stored {
    serde_json::from_slice(&std::fs::read(path).unwrap_or_default()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn browsing_keeps_to_what_was_typed_and_returns_to_it() {
        let directory = tempfile::tempdir().unwrap();
        let state = State::at(directory.path().join("state")).unwrap();
        let project = Project::locate(&state, directory.path(), None).unwrap();
        let mut terminals =
            [PromptHistory::open(&state, &project), PromptHistory::open(&state, &project)];
        for (index, prompt) in ["fix a", "test", "fix b"].into_iter().enumerate() {
            terminals[index % 2].add(prompt).unwrap();
        }
        let mut history = PromptHistory::open(&state, &project);
        assert_eq!(history.older("fix").unwrap(), "fix b");
        assert_eq!(history.older("fix b").unwrap(), "fix a");
        assert_eq!(history.older("fix a"), None);
        assert_eq!(history.newer("fix a").unwrap(), "fix b");
        assert_eq!(history.newer("fix b").unwrap(), "fix");
        assert_eq!(history.older("t").unwrap(), "test");
    }
}
