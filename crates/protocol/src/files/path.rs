use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use ts_rs::TS;

/// A path below the project root, with `/` between its parts. It cannot name the root, anything
/// above it, or `.git` in a spelling that any common filesystem accepts. Paths sort by their bytes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, TS)]
pub struct RelativePath(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("{path:?} is not a path inside a project: {problem}")]
pub struct InvalidPath {
    path: String,
    problem: &'static str,
}

impl RelativePath {
    pub const MOST_BYTES: usize = 4000;
    pub const MOST_PARTS: usize = 100;
    pub const MOST_NAME_BYTES: usize = 255;

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The directory, which is empty for the root, and the last part.
    #[inline]
    pub fn split(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }

    #[inline]
    pub fn name(&self) -> &str {
        self.split().1
    }

    /// Whether a link at this path with this target stays in the project and out of `.git`.
    ///
    /// `..` may only lead: after another link it would climb from somewhere else.
    pub fn may_link_to(&self, target: &str) -> bool {
        let parts = || target.split('/').filter(|part| !matches!(*part, "" | "."));
        let climbs = parts().take_while(|part| *part == "..").count();
        (1..=Self::MOST_BYTES).contains(&target.len())
            && !target.starts_with('/')
            && !target.contains(['\\', ':'])
            && climbs <= self.0.matches('/').count()
            && parts().skip(climbs).all(|part| check_part(part).is_ok())
    }
}

impl FromStr for RelativePath {
    type Err = InvalidPath;

    fn from_str(path: &str) -> Result<Self, InvalidPath> {
        match check(path) {
            Ok(()) => Ok(Self(path.into())),
            Err(problem) => Err(InvalidPath { path: path.chars().take(200).collect(), problem }),
        }
    }
}

impl<'de> Deserialize<'de> for RelativePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = RelativePath;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a relative path")
            }

            fn visit_str<E: serde::de::Error>(self, path: &str) -> Result<RelativePath, E> {
                path.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}

impl std::borrow::Borrow<str> for RelativePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl fmt::Debug for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, formatter)
    }
}

/// The name that a filesystem may take this one for. HFS+ drops some invisible marks. NTFS drops
/// trailing dots and spaces, and has streams after a colon.
pub fn plain_name(name: &str) -> String {
    let marks = ['\u{200c}'..='\u{200f}', '\u{202a}'..='\u{202e}', '\u{206a}'..='\u{206f}'];
    let visible = |c: &char| *c != '\u{feff}' && !marks.iter().any(|marks| marks.contains(c));
    let seen: String = name.chars().take_while(|letter| *letter != ':').filter(visible).collect();
    seen.trim_end_matches(['.', ' ']).to_owned()
}

fn check(path: &str) -> Result<(), &'static str> {
    if path.len() > RelativePath::MOST_BYTES {
        return Err("it is too long");
    }
    // Nearly every path is plain, and a large tree has each checked several times a turn.
    let (mut plain, mut previous, mut parts) = (true, b'/', 1);
    for &byte in path.as_bytes() {
        plain &= (byte.is_ascii() & !matches!(byte, 0 | b'\\' | b'~'))
            & !((previous == b'/') & matches!(byte, b'/' | b'.'));
        parts += usize::from(byte == b'/');
        previous = byte;
    }
    if parts > RelativePath::MOST_PARTS {
        return Err("it is too deep");
    }
    if plain && previous != b'/' && path.len() <= RelativePath::MOST_NAME_BYTES {
        return Ok(());
    }
    path.split('/').try_for_each(check_part)
}

fn check_part(part: &str) -> Result<(), &'static str> {
    // Windows splits at a backslash too.
    let mut pieces = part.split('\\');
    if matches!(part, "" | ".") {
        Err("it is absolute or has an empty part")
    } else if part.len() > RelativePath::MOST_NAME_BYTES || part.contains('\0') {
        Err("no filesystem takes such a name")
    } else if pieces.clone().any(|piece| piece == "..") {
        Err("it has a `..`")
    } else if pieces.any(means_git) {
        Err("it leads into .git")
    } else {
        Ok(())
    }
}

fn means_git(name: &str) -> bool {
    matches!(&*plain_name(name).to_ascii_lowercase(), ".git" | "git~1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_the_project_or_enter_git() {
        let (long, deep) = ("x".repeat(256), "x/".repeat(100) + "x");
        let outside = ["", "/a", "a/", "a//b", ".", "a/./b", "..", "a/../b", "a\\..\\b", "a\0"];
        let git = [".git", "a/.GIT/b", ".git.", ".git /x", "GIT~1/x", ".git::$X/y", "a\\.git"];
        for bad in outside.iter().chain(&git).chain(&[".g\u{200c}it/x", &long, &deep]) {
            assert!(bad.parse::<RelativePath>().is_err(), "{bad:?}");
        }
        for good in [".gitignore", "a/.github/b", "a b/é", "a\\b", "x.git", "...", "a~"] {
            assert_eq!(good.parse::<RelativePath>().unwrap().as_str(), good);
        }
    }

    #[test]
    fn a_link_must_stay_inside() {
        let link: RelativePath = "a/link".parse().unwrap();
        for good in ["b", "./b/", "../b", "..", "."] {
            assert!(link.may_link_to(good), "{good}");
        }
        for bad in ["", "/etc", "../../b", "b/../..", "b/../c", "../.git/hooks", "C:x", "..\\.."] {
            assert!(!link.may_link_to(bad), "{bad}");
        }
    }
}
