//! Which files of a user's directory are saved. A file comes before those that it refers to, so a
//! save that runs beside a turn never holds a reference to something that it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use remote_llm_objects::{Children, Root, Writers};
use remote_llm_protocol::{ChatId, SessionId};
use remote_llm_storage::{Backend, DirectoryBackend, Key};
use remote_llm_sync::copy::REPOSITORY;

/// What a save must take in.
#[derive(Clone, Debug, PartialEq)]
pub enum Due {
    Sessions(BTreeMap<SessionId, Part>),
    Everything,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// What a turn in these chats needs, which does not grow with the session's other chats.
    Chats(BTreeSet<ChatId>),
    All,
}

impl Default for Due {
    fn default() -> Self {
        Self::Sessions(BTreeMap::new())
    }
}

impl Due {
    pub fn session(id: &SessionId, part: Part) -> Self {
        Self::Sessions([(id.clone(), part)].into())
    }

    pub fn chat(session: &SessionId, chat: &ChatId) -> Self {
        Self::session(session, Part::Chats([chat.clone()].into()))
    }

    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: Self) {
        let (Self::Sessions(own), Self::Sessions(other)) = (&mut *self, other) else {
            return *self = Self::Everything;
        };
        for (id, part) in other {
            match (own.entry(id).or_insert(Part::Chats(BTreeSet::new())), part) {
                (Part::Chats(own), Part::Chats(chats)) => own.extend(chats),
                (own, _) => *own = Part::All,
            }
        }
    }
}

/// This blocks.
pub fn of(user_directory: &Path, due: &Due, agent_state: &[String]) -> io::Result<Vec<Root>> {
    let sessions = match due {
        Due::Sessions(sessions) => sessions.clone(),
        Due::Everything => {
            let listed = DirectoryBackend(user_directory.to_owned()).list(&Key::ROOT.sessions())?;
            listed.iter().filter_map(|it| Some((it.name.parse().ok()?, Part::All))).collect()
        }
    };
    let mut roots = vec![Root::new("history", Writers::ServerOnce)];
    for (id, part) in &sessions {
        let session = Key::ROOT.session(id);
        let is_synced = user_directory.join(session.as_str()).join("sync/journal").exists();
        roots.extend(of_session(session.as_str(), part, is_synced, agent_state));
    }
    roots.push(Root::new("memory", Writers::Sandbox));
    roots.push(Root::new("content", Writers::ServerOnce));
    Ok(roots)
}

fn of_session(session: &str, part: &Part, is_synced: bool, agent_state: &[String]) -> Vec<Root> {
    let root = |path: &str, writers| Root::new(format!("{session}/{path}"), writers);
    let (chats, left_out): (Vec<_>, &[_]) = match part {
        Part::All => (vec!["chats".to_owned()], &["scan"]),
        Part::Chats(chats) => {
            (chats.iter().map(|id| format!("chats/{id}")).collect(), &["scan", "checkpoints"])
        }
    };
    let mut roots = vec![root("job.json", Writers::Server)];
    roots.extend(chats.iter().map(|path| root(path, Writers::Server)));
    // A turn sets this mark before it logs its start, and removes it after its end is saved.
    roots.push(root("running", Writers::Server));
    roots.push(root("session.json", Writers::Server));
    roots.push(root("sync", Writers::Server).with(Children::Except(left_out)));
    let in_home = agent_state.iter().map(String::as_str).chain([REPOSITORY]);
    roots.extend(in_home.map(|path| root(&format!("home/{path}"), Writers::Sandbox)));
    roots.push(root("history", Writers::ServerOnce));
    // The files of a synced copy are written anew from its journal and the content.
    let files = if is_synced { Children::Only(&[".git"]) } else { Children::All };
    roots.push(root("project", Writers::Sandbox).with(files));
    roots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_that_starts_during_a_save_is_never_saved_without_its_mark() {
        for part in [Part::All, Part::Chats(["a".parse().unwrap()].into())] {
            let roots = of_session("s", &part, true, &[]);
            let place = |start| roots.iter().position(|root| root.path.starts_with(start)).unwrap();
            assert!(place("s/chats") < place("s/running"), "{part:?}");
        }
    }

    #[test]
    fn what_is_due_only_grows() {
        let id: SessionId = "one".parse().unwrap();
        let chats = |names: &[&str]| {
            Due::session(&id, Part::Chats(names.iter().map(|it| it.parse().unwrap()).collect()))
        };
        let all = || Due::session(&id, Part::All);
        for (mut due, added, expected) in [
            (Due::default(), chats(&["a"]), chats(&["a"])),
            (chats(&["a"]), chats(&["b"]), chats(&["a", "b"])),
            (chats(&["a"]), all(), all()),
            (all(), chats(&["a"]), all()),
            (all(), Due::Everything, Due::Everything),
            (Due::Everything, Due::default(), Due::Everything),
        ] {
            due.add(added);
            assert_eq!(due, expected);
        }
    }
}
