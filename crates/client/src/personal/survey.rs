//! Walks the allowed places of the home directory. It reads no content but CLAUDE.md, so that it is
//! cheap enough to run before each prompt.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use remote_llm_protocol::personal::{Kind, MAX_FILE_BYTES, PLACES, Place};
use remote_llm_sync::scan::secrets;

use super::LeftOut;

const MAX_DEPTH: usize = 10;
const MAX_VISITS: usize = 20_000;
const DEPENDENCY_FOLDERS: [&str; 4] = ["node_modules", "__pycache__", "venv", "site-packages"];
/// Agents and skills keep sign-ins under these names, which mean nothing special in a project.
const SIGN_INS: [&str; 5] =
    ["auth.json", "token.json", "tokens.json", "cookies.json", "mcp_credentials.json"];
/// A file this young may change again without its time doing so.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Where the agents keep their files on this machine.
#[derive(Clone)]
pub struct Folders {
    pub home: PathBuf,
    /// The folders that a variable has moved, by their usual names.
    moved: Vec<(&'static str, PathBuf)>,
}

#[derive(Default)]
pub struct Survey {
    pub files: Vec<Candidate>,
    pub left_out: Vec<LeftOut>,
    visits: usize,
}

pub struct Candidate {
    /// As it is named in the setup.
    pub path: String,
    pub real: PathBuf,
    pub metadata: Metadata,
}

impl Folders {
    pub fn new(home: PathBuf, variable: impl Fn(&str) -> Option<PathBuf>) -> Self {
        let names =
            [(".claude", "CLAUDE_CONFIG_DIR"), (".codex", "CODEX_HOME"), (".grok", "GROK_HOME")];
        let moved = names.into_iter().filter_map(|(usual, name)| Some((usual, variable(name)?)));
        Self { home, moved: moved.collect() }
    }

    fn locate(&self, path: &str) -> PathBuf {
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let moved = self.moved.iter().find(|(usual, _)| *usual == first);
        moved.map_or_else(|| self.home.join(path), |(_, folder)| folder.join(rest))
    }

    /// Whether this is something else that an agent keeps, such as a sign-in or a past chat.
    fn is_agents_own(&self, real: &Path) -> bool {
        [".claude", ".codex", ".grok"].into_iter().any(|name| {
            let Ok(folder) = self.locate(name).canonicalize() else { return false };
            let Ok(below) = real.strip_prefix(folder) else { return false };
            let path = format!("{name}/{}", slashed(below));
            match real.is_dir() {
                true => !PLACES.iter().any(|place| format!("{path}/").starts_with(place.path)),
                false => Place::of(&path).is_none_or(|place| place.settings.is_some()),
            }
        })
    }

    fn imports(&self) -> Vec<String> {
        let path = self.locate(".claude/CLAUDE.md");
        let fits =
            fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES as u64);
        let text = fits.then(|| fs::read_to_string(path).ok()).flatten().unwrap_or_default();
        let named = text.trim_start_matches('\u{feff}').split_whitespace();
        let named = named.filter_map(|word| word.strip_prefix('@'));
        let names =
            named.map(|name| name.trim_start_matches("~/.claude/").trim_start_matches("./"));
        let names = names.filter(|name| !name.contains(['/', '\\']) && name.ends_with(".md"));
        names.map(|name| format!(".claude/{name}")).collect()
    }
}

impl Survey {
    pub fn of(folders: &Folders) -> Self {
        let mut starts = folders.imports();
        starts.extend(PLACES.iter().map(|place| place.path.trim_end_matches('/').to_owned()));
        let mut survey = Self::default();
        for (index, start) in starts.iter().enumerate() {
            if !starts[..index].contains(start) {
                survey.visit(folders, start, &folders.locate(start), 0, None);
            }
        }
        survey
    }

    /// Stays the same while the files do. There is none while a change could go unnoticed.
    pub fn stamp(&self) -> Option<String> {
        let mut hasher = blake3::Hasher::new();
        let now = SystemTime::now();
        for Candidate { path, real, metadata } in &self.files {
            let changed = metadata.modified().ok()?;
            let distance = now.duration_since(changed).unwrap_or_else(|ahead| ahead.duration());
            if distance < SETTLING_TIME {
                return None;
            }
            let facts = (path, real, metadata.len(), changed, metadata.permissions());
            hasher.update(format!("{facts:?}").as_bytes());
        }
        Some(hasher.finalize().to_hex().to_string())
    }

    /// `owner` is the real folder of the skill or group of hooks that `at` is in.
    fn visit(
        &mut self,
        folders: &Folders,
        path: &str,
        at: &Path,
        depth: usize,
        owner: Option<&Path>,
    ) {
        let Ok(own) = at.symlink_metadata() else { return };
        self.visits += 1;
        let (real, metadata) = match own.is_symlink() {
            false => (at.to_owned(), own),
            true => match follow(folders, path, at, owner) {
                Ok(target) => target,
                Err(reason) => return self.leave(path, reason),
            },
        };
        let name = path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        if secrets::is_secret_path(path) && !metadata.is_dir() || SIGN_INS.contains(&name.as_str())
        {
            self.leave(path, "its name is that of a secret");
        } else if name.starts_with('.') || DEPENDENCY_FOLDERS.contains(&name.as_str()) {
            // Such as a skill's `.git`, or `.system` with the skills that Codex brings along.
        } else if metadata.is_file() && Place::of(path).is_some() {
            self.files.push(Candidate { path: path.to_owned(), real, metadata });
        } else if metadata.is_dir() {
            if depth >= MAX_DEPTH || self.visits > MAX_VISITS {
                return self.leave(path, "it lies too deep, or among too many files");
            }
            let entries = fs::read_dir(&real).into_iter().flatten().flatten();
            let mut names: Vec<_> = entries.flat_map(|it| it.file_name().into_string()).collect();
            names.sort();
            let own_folder = (depth == 1).then(|| real.canonicalize().unwrap_or(real.clone()));
            let owner = owner.or(own_folder.as_deref());
            for name in names {
                self.visit(folders, &format!("{path}/{name}"), &real.join(name), depth + 1, owner);
            }
        }
    }

    fn leave(&mut self, path: &str, reason: &str) {
        self.left_out.push(LeftOut { path: path.to_owned(), reason: reason.to_owned() });
    }
}

/// People link their setup from a repository of dotfiles. But a skill that someone else wrote must
/// not bring along whatever its own links name.
fn follow(
    folders: &Folders,
    path: &str,
    link: &Path,
    owner: Option<&Path>,
) -> Result<(PathBuf, Metadata), &'static str> {
    let target = link.canonicalize().and_then(|real| Ok((real.metadata()?, real)));
    let (metadata, real) = target.map_err(|_| "it is a link to nothing")?;
    let is_settings = Place::of(path).is_some_and(|place| place.settings.is_some());
    let is_markdown = metadata.is_file() && slashed(&real).to_lowercase().ends_with(".md");
    let in_skills = PLACES.iter().any(|it| it.kind == Kind::Skill && path.starts_with(it.path));
    let holds = |inner: &Path| inner.canonicalize().is_ok_and(|inner| inner.starts_with(&real));
    if secrets::is_secret_path(&slashed(&real)) || !is_settings && folders.is_agents_own(&real) {
        Err("it is a link to something that may be secret")
    } else if holds(&folders.home) || link.parent().is_some_and(holds) {
        Err("it is a link to a folder above itself")
    } else if !is_markdown && owner.is_some_and(|owner| !real.starts_with(owner)) {
        Err("it is a link that leads out of its folder")
    } else if in_skills && owner.is_none() && !is_markdown && !real.join("SKILL.md").is_file() {
        Err("it is a link to something that is no skill")
    } else {
        Ok((real, metadata))
    }
}

fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}
