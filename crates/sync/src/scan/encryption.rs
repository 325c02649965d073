//! Finds the filters under which git stores files encrypted, as git-crypt and transcrypt do. Such
//! files lie in the work tree in clear.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use crate::{committed, git, likeness};

/// They store a pointer or less content, and hide nothing.
const PLAIN_FILTERS: [&str; 5] = ["lfs", "annex", "fat", "media", "nbstripout"];
const ENCRYPTING_STEMS: [&str; 5] = ["crypt", "secret", "cipher", "redact", "strongbox"];
const ENCRYPTING_WORDS: [&str; 8] =
    ["age", "rage", "sops", "gpg", "gpg2", "vault", "openssl", "kms"];
const SAMPLES: usize = 8;
const MOST_SAMPLE_BYTES: u64 = 1 << 20;

/// `commands` has what each configured filter runs.
pub fn encrypting_filters(
    directory: &Path,
    commands: &BTreeMap<String, String>,
) -> io::Result<Vec<String>> {
    let attributes = fs::read(directory.join(".gitattributes")).unwrap_or_default();
    let attributes = String::from_utf8_lossy(&attributes);
    let named = attributes.split_whitespace().filter_map(|word| word.strip_prefix("filter="));
    let named: BTreeSet<&str> = named.collect();
    let configured = commands.keys().map(String::as_str).collect();
    let mut filters = Vec::new();
    for &name in named.union(&configured).filter(|name| !PLAIN_FILTERS.contains(name)) {
        let encrypts = match commands.get(name) {
            _ if speaks_of_encryption(name) => true,
            None => false,
            Some(command) if speaks_of_encryption(command) => true,
            // With nothing stored yet there is no telling, so the files stay.
            Some(_) => stores_readably(directory, name)?.map_or(named.contains(name), |it| !it),
        };
        filters.extend(encrypts.then(|| name.to_owned()));
    }
    Ok(filters)
}

fn speaks_of_encryption(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    ENCRYPTING_STEMS.iter().any(|stem| text.contains(stem))
        || words.any(|word| ENCRYPTING_WORDS.contains(&word))
}

/// Whether what git stores of some file under this filter can be read in that file. `None` if it
/// stores none.
fn stores_readably(directory: &Path, filter: &str) -> io::Result<Option<bool>> {
    let pathspec = format!(":(attr:filter={filter})");
    // Git takes only plain names in a pathspec.
    let listed = git::run(directory, &["ls-files", "-z", "--", &pathspec], &[]).unwrap_or_default();
    let paths: Vec<_> = git::records(&listed).filter(|it| !it.is_empty()).take(SAMPLES).collect();
    let names: Vec<_> = paths.iter().map(|path| format!(":./{path}")).collect();
    let stored =
        committed::read(directory, &committed::find(directory, &names)?, MOST_SAMPLE_BYTES)?;
    let is_readable = |(path, stored): (&&str, Option<Vec<u8>>)| {
        let local = fs::read(directory.join(path)).ok();
        stored
            .zip(local)
            .is_some_and(|(stored, local)| likeness::share_within(&stored, &local) > 0.7)
    };
    Ok((!paths.is_empty()).then(|| paths.iter().zip(stored).any(is_readable)))
}
