//! Tells the agent where the project differs from what it believes it did.

use std::collections::{BTreeMap, HashMap};

use remote_llm_protocol::{ChatId, Failure, SessionId};

use super::WriteBack;
use super::history::Which;
use super::record::{FileRecord, Status};

const MAX_PATHS_IN_A_NOTE: usize = 20;

/// For a chat's next prompt. The same notes come again until they are marked as delivered.
#[derive(Clone, Debug)]
pub struct Notes {
    pub texts: Vec<String>,
    session: SessionId,
    /// By turn, the status of each of its files and that of its commits.
    statuses: HashMap<u32, (Vec<Status>, Option<Status>)>,
}

impl WriteBack {
    pub fn notes(&self, session: &SessionId, chat: &ChatId) -> Result<Notes, Failure> {
        let (mut texts, mut statuses) = (Vec::new(), HashMap::new());
        let mut paths_by_news: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for number in self.history.numbers(Which::Untold(session, chat))? {
            let turn = self.history.turn(number)?;
            let files = turn.files.iter().map(FileRecord::status).collect();
            statuses.insert(number, (files, turn.git.as_ref().map(|git| git.status)));
            texts
                .extend(turn.git.iter().filter(|git| git.told != git.status).map(|git| git.news()));
            for file in turn.files.iter().filter(|file| file.told != file.status()) {
                paths_by_news.entry(news(file)).or_default().push(file.path.to_string());
            }
        }
        let note = |(news, paths)| format!("{news}: {}.", list(paths));
        texts.extend(paths_by_news.into_iter().map(note));
        Ok(Notes { texts, session: session.clone(), statuses })
    }

    pub fn notes_delivered(&mut self, notes: &Notes) -> Result<(), Failure> {
        for number in self.history.numbers(Which::Session(&notes.session))? {
            let Some((statuses, of_commits)) = notes.statuses.get(&number) else { continue };
            let mut turn = self.history.turn(number)?;
            for (file, status) in turn.files.iter_mut().zip(statuses) {
                file.told = *status;
            }
            if let Some((git, status)) = turn.git.as_mut().zip(*of_commits) {
                git.told = status;
            }
            self.history.save(&turn)?;
        }
        self.history.commit()
    }
}

fn news(file: &FileRecord) -> String {
    match (file.status(), &file.reason) {
        (Status::Waiting, Some(reason)) => format!(
            "Earlier changes to these files were not applied ({reason}). They wait for the user, \
             and you see the user's version"
        ),
        (Status::Waiting, None) => "Earlier changes to these files partly wait for the user".into(),
        (Status::Rejected, Some(reason)) => {
            format!("Earlier changes to these files were not applied ({reason})")
        }
        (Status::Rejected, None) => "The user rejected earlier changes to these files".into(),
        (Status::Undone, _) => "The user undid earlier changes to these files".into(),
        (Status::Partial, _) => "The user kept only some earlier changes to these files".into(),
        (Status::Applied, _) => "The user has now applied earlier changes to these files".into(),
    }
}

fn list(mut paths: Vec<String>) -> String {
    paths.sort();
    paths.dedup();
    if paths.len() > MAX_PATHS_IN_A_NOTE {
        let more = paths.split_off(MAX_PATHS_IN_A_NOTE).len();
        paths.push(format!("and {more} more"));
    }
    paths.join(", ")
}
