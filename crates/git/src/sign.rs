//! Signs the agent's commits with the user's key, which only their machine has. A signed commit is
//! another commit, so all that is built on it is made again.

use std::collections::BTreeMap;
use std::io;

use remote_llm_protocol::files::GitChanges;

use crate::Repository;

/// The ids that objects have here, by those that they have in the copy.
pub type Signed = BTreeMap<String, String>;

/// Makes the changes name the signed commits.
pub fn translate(changes: &mut GitChanges, signed: &Signed) {
    let refs = changes.refs.iter_mut().flat_map(|change| [&mut change.before, &mut change.after]);
    for id in refs.chain([&mut changes.before.commit, &mut changes.after.commit]).flatten() {
        if let Some(new) = signed.get(id) {
            id.clone_from(new);
        }
    }
}

impl Repository {
    /// Adds to `signed`, if the user signs commits. Those of other committers are not signed.
    pub fn sign(&self, changes: &GitChanges, signed: &mut Signed) -> io::Result<()> {
        if !self.git.is_set("commit.gpgSign")? {
            return Ok(());
        }
        let own = self.git.answer(&["var", "GIT_COMMITTER_IDENT"])?.unwrap_or_default();
        let mut old = self.position()?.tips();
        old.extend(signed.keys().cloned());
        let tips = || changes.tips().filter(|id| !changes.stashes.contains(id));
        let commits = self.git.walk(&["--topo-order", "--reverse"], tips(), &old)?;
        for (id, content) in commits.iter().zip(self.git.contents(&commits)?) {
            let commit = Object::parse(&content);
            let is_own = Identity::of(commit.first("committer")).email == Identity::of(&own).email;
            let is_signed = commit.headers.iter().any(|(name, _)| name.starts_with("gpgsig"));
            if is_own && !is_signed || commit.all("parent").any(|it| signed.contains_key(it)) {
                signed.insert(id.clone(), self.commit_again(&commit, signed, is_own)?);
            }
        }
        let tags = changes.refs.iter().filter(|change| change.name.starts_with("refs/tags/"));
        let tags: Vec<_> = tags.flat_map(|change| &change.after).collect();
        for (id, content) in tags.iter().zip(self.git.contents(&tags)?) {
            let tag = Object::parse(&content);
            if let Some(target) = signed.get(tag.first("object")) {
                let rest = &content["object ".len() + self.id_length..];
                let tag =
                    self.git.write(&["mktag"], [b"object ", target.as_bytes(), rest].concat())?;
                signed.insert((*id).clone(), tag);
            }
        }
        Ok(())
    }

    fn commit_again(&self, commit: &Object, signed: &Signed, signs: bool) -> io::Result<String> {
        let (author, committer) =
            (Identity::of(commit.first("author")), Identity::of(commit.first("committer")));
        let git = (self.git.with("GIT_AUTHOR_NAME", author.name))
            .with("GIT_AUTHOR_EMAIL", author.email)
            .with("GIT_AUTHOR_DATE", format!("@{}", author.time))
            .with("GIT_COMMITTER_NAME", committer.name)
            .with("GIT_COMMITTER_EMAIL", committer.email)
            .with("GIT_COMMITTER_DATE", format!("@{}", committer.time));
        let encoding =
            format!("i18n.commitEncoding={}", commit.all("encoding").next().unwrap_or("UTF-8"));
        let signing = if signs { "--gpg-sign" } else { "--no-gpg-sign" };
        let mut arguments = vec!["-c", &encoding, "commit-tree", signing, commit.first("tree")];
        for parent in commit.all("parent") {
            arguments.extend(["-p", signed.get(parent).map_or(parent, String::as_str)]);
        }
        git.asking().write(&arguments, commit.message)
    }
}

/// A commit or a tag that git has checked.
struct Object<'a> {
    headers: Vec<(String, String)>,
    message: &'a [u8],
}

impl<'a> Object<'a> {
    fn parse(content: &'a [u8]) -> Self {
        let end = content.windows(2).position(|pair| pair == b"\n\n").unwrap_or(content.len());
        let text = String::from_utf8_lossy(&content[..end]);
        let headers = text.split('\n').filter_map(|line| line.split_once(' '));
        let mut headers: Vec<_> =
            headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        // Git reads parents only before the author, and a later such line must not become one.
        let mut is_late = false;
        headers.retain(|(name, _)| {
            is_late |= name == "author";
            !(is_late && (name == "parent" || name == "object"))
        });
        Self { headers, message: content.get(end + 2..).unwrap_or_default() }
    }

    fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.headers.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    fn first<'s>(&'s self, wanted: &'s str) -> &'s str {
        self.all(wanted).next().unwrap_or_default()
    }
}

struct Identity<'a> {
    name: &'a str,
    email: &'a str,
    /// Seconds and a time zone.
    time: &'a str,
}

impl<'a> Identity<'a> {
    fn of(line: &'a str) -> Self {
        let (name, rest) = line.split_once('<').unwrap_or_default();
        let (email, time) = rest.split_once('>').unwrap_or_default();
        Self { name: name.trim(), email, time: time.trim() }
    }
}
