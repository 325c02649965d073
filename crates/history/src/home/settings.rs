//! The few of git's settings that travel.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::git::Git;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    /// `remote-llm.history`, if it is set.
    pub wants_history: Option<bool>,
    pub is_partial_clone: bool,
    /// The names of the filters that change what git stores.
    pub filters: BTreeSet<String>,
    /// How line endings are converted. Even a single commit needs these.
    pub conversions: Vec<(String, String)>,
    /// The user, the remotes and the upstreams.
    pub personal: Vec<(String, String)>,
}

impl Settings {
    pub fn read(git: &Git) -> io::Result<Self> {
        Ok(Self::parse(&git.text(&["config", "--list", "-z"], &[])?))
    }

    fn parse(listing: &str) -> Self {
        let mut settings = Self::default();
        for setting in listing.split_terminator('\0') {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            let Some((section, name, variable)) = parts(key) else { continue };
            // A word that git does not know, such as `never`, counts as no.
            let is_on = ["true", "yes", "on", "1"].contains(&&*value.to_ascii_lowercase());
            let as_it_is = (key.to_owned(), value.to_owned());
            match (section, name, variable) {
                ("remote-llm", None, "history") => settings.wants_history = Some(is_on),
                ("extensions", None, "partialclone") => settings.is_partial_clone = true,
                ("remote", Some(_), "promisor") => settings.is_partial_clone |= is_on,
                ("filter", Some(name), "clean" | "process") if !value.is_empty() => {
                    settings.filters.insert(name.to_owned());
                }
                ("core", None, "autocrlf" | "eol") => settings.conversions.push(as_it_is),
                ("user", None, "name" | "email")
                | ("remote", Some(_), "fetch")
                | ("branch", Some(_), "merge")
                | ("submodule", _, "active" | "ignore") => settings.personal.push(as_it_is),
                ("remote" | "submodule", Some(_), "url") | ("branch", Some(_), "remote") => {
                    let address = without_credentials(value);
                    settings.personal.extend(address.map(|address| (key.to_owned(), address)));
                }
                _ => {}
            }
        }
        // A remote may be named by its address.
        settings.personal.retain(|(key, _)| !key.contains("://"));
        settings
    }
}

/// The text of a file of settings.
pub fn render(settings: &[(String, String)]) -> String {
    let quote = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let setting = |(key, value): &(String, String)| {
        let (section, name, variable) = parts(key)?;
        let name = name.map(|name| format!(" {}", quote(name))).unwrap_or_default();
        Some(format!("[{section}{name}]\n\t{variable} = {}\n", quote(value)))
    };
    // Git takes the last of these, but refuses to change one that is there twice.
    let counts = |(at, (key, _)): &(usize, &(String, String))| {
        !(key.starts_with("user.") || key.starts_with("core."))
            || settings[at + 1..].iter().all(|(later, _)| later != key)
    };
    settings.iter().enumerate().filter(counts).filter_map(|(_, it)| setting(it)).collect()
}

fn parts(key: &str) -> Option<(&str, Option<&str>, &str)> {
    let (section, rest) = key.split_once('.')?;
    Some(match rest.rsplit_once('.') {
        Some((name, variable)) => (section, Some(name), variable),
        None => (section, None, rest),
    })
}

/// Gives `None` for the address of a remote helper, which may be a whole command line.
fn without_credentials(address: &str) -> Option<String> {
    if address.split(['/', '[']).next().is_some_and(|start| start.contains("::")) {
        return None;
    }
    // Over SSH the user's name is no secret. Elsewhere it is often a token.
    let ssh_user = |before: &str| format!("{}@", before.split(':').next().unwrap_or_default());
    let Some((scheme, rest)) = address.split_once("://") else {
        return Some(match address.rsplit_once('@') {
            Some((before, place)) if place.contains(':') => ssh_user(before) + place,
            _ => address.to_owned(),
        });
    };
    let (user, place) = match rest.rsplit_once('@') {
        Some((before, place)) if scheme.contains("ssh") => (ssh_user(before), place),
        Some((_, place)) if scheme != "file" => (String::new(), place),
        _ => (String::new(), rest),
    };
    Some(format!("{scheme}://{user}{}", place.split(['?', '#']).next().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_credentials() {
        for (address, expected) in [
            ("https://ann:p@ss/word@host.test/app.git", Some("https://host.test/app.git")),
            ("https://token@host.test/app?private_token=1", Some("https://host.test/app")),
            ("ssh://git:word@host.test:22/app", Some("ssh://git@host.test:22/app")),
            ("git@host.test:team/app.git", Some("git@host.test:team/app.git")),
            ("ann:word@host.test:app", Some("ann@host.test:app")),
            ("https://[::1]/app", Some("https://[::1]/app")),
            ("/srv/a@b/app", Some("/srv/a@b/app")),
            ("origin", Some("origin")),
            ("ext::sshpass -p word ssh host", None),
        ] {
            assert_eq!(without_credentials(address).as_deref(), expected);
        }
    }

    #[test]
    fn only_listed_settings_travel() {
        let settings = Settings::parse(
            "user.name\nAnn \"A\"\0http.extraheader\nBearer x\0alias.up\n!sh\0\
             remote.a.b.url\nhttps://t@h/x\0remote.https://t@h/x.fetch\nmain\0\
             remote-llm.history\nNever\0",
        );
        let expected =
            "[user]\n\tname = \"Ann \\\"A\\\"\"\n[remote \"a.b\"]\n\turl = \"https://h/x\"\n";
        assert_eq!(render(&settings.personal), expected);
        assert_eq!(settings.wants_history, Some(false));
    }
}
