//! Finds what a typed prompt names: `@path` mentions, and images by path or from the clipboard.

use std::path::{Component, Path, PathBuf};

use remote_llm_client::{Project, Prompt};
use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::{Failure, PROJECT_ROOT, acp, shell_command};

use crate::input;

const MAX_TEXT_BYTES: u64 = 1 << 20;
/// The least that the providers accept.
const MAX_IMAGE_BYTES: u64 = 5_000_000;
const IMAGE_TYPES: [(&str, &str); 5] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
];

/// Images from the clipboard. Each goes with the prompts that hold its label.
#[derive(Default)]
pub struct PastedImages(Vec<acp::ContentBlock>);

impl PastedImages {
    /// Gives the label.
    pub fn add(&mut self, png: Vec<u8>) -> Result<String, Failure> {
        if png.len() as u64 > MAX_IMAGE_BYTES {
            return Err(Failure::invalid("the clipboard's image is over 5 MB")
                .hint("copy a smaller part of it"));
        }
        self.0.push(image(png, "image/png"));
        Ok(label(self.0.len()))
    }

    pub fn named_in(&self, text: &str) -> impl Iterator<Item = acp::ContentBlock> {
        let named = self.0.iter().zip(1..).filter(|(_, number)| text.contains(&label(*number)));
        named.map(|(image, _)| image.clone())
    }
}

fn label(number: usize) -> String {
    format!("[Image {number}]")
}

/// Paths count only in `typed`: what is `piped` may be anybody's, and must not fetch local files
/// or become a shell command.
pub fn compose(typed: &str, piped: &str, project: &Project) -> Result<Prompt, Failure> {
    let typed = typed.trim();
    if is_command(typed) {
        return Ok(Prompt::text(typed));
    }
    let text = join(typed, piped);
    let mut blocks = vec![acp::ContentBlock::Text(acp::TextContent::new(text))];
    let mut seen = Vec::new();
    for word in words(typed) {
        let mention = word.strip_prefix('@');
        let Some((written, path)) = locate(mention.unwrap_or(&word), project) else { continue };
        if seen.contains(&path) {
            continue;
        }
        match image_type(&path) {
            Some(media_type) => {
                blocks.push(image(read(&path, MAX_IMAGE_BYTES, "5 MB")?, media_type))
            }
            None if mention.is_none() => continue,
            None if path.starts_with(&project.root) => blocks.extend(link(&path, project)),
            // A link in the project may be anybody's, and must not fetch a file from outside it.
            None if path.is_file() && !is_written_below(&written, &project.root) => {
                blocks.push(embedded(&path)?)
            }
            None => continue,
        }
        seen.push(path);
    }
    Ok(Prompt::Content(blocks))
}

pub fn join(typed: &str, piped: &str) -> String {
    match (typed.trim(), piped.trim_end()) {
        // What follows a shell command would be run with it.
        (typed, piped) if piped.is_empty() || is_command(typed) => typed.to_owned(),
        ("", piped) if !is_command(piped) => piped.to_owned(),
        ("", piped) => format!("From standard input:\n\n{piped}"),
        (typed, piped) => format!("{typed}\n\n{piped}"),
    }
}

fn is_command(text: &str) -> bool {
    shell_command::in_text(text).is_some()
}

/// Splits at spaces, but for those that are quoted or escaped, as in a path dropped on a terminal.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.peek() == Some(&' ') => word.extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' | '`' if quote.is_none() && matches!(&*word, "" | "@") => {
                quote = Some(character);
            }
            _ if character.is_whitespace() && quote.is_none() => {
                words.push(std::mem::take(&mut word));
            }
            _ => word.push(character),
        }
    }
    words.push(word);
    words
}

/// Gives the path as it was written, and with its links followed.
fn locate(word: &str, project: &Project) -> Option<(PathBuf, PathBuf)> {
    let word = word.trim_end_matches([',', '.', ':', ';', '?', '!', ')']);
    let places = match word.strip_prefix("~/") {
        _ if word.is_empty() => return None,
        Some(below_home) => vec![std::env::home_dir()?.join(below_home)],
        None => vec![std::path::absolute(word).ok()?, project.root.join(word)],
    };
    places.into_iter().find_map(|path| dunce::canonicalize(&path).ok().map(|real| (path, real)))
}

fn is_written_below(path: &Path, root: &Path) -> bool {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain.starts_with(root)
}

fn image_type(path: &Path) -> Option<&'static str> {
    let extension = path.extension().filter(|_| path.is_file())?;
    IMAGE_TYPES.iter().find(|(name, _)| extension.eq_ignore_ascii_case(name)).map(|found| found.1)
}

fn read(path: &Path, most_bytes: u64, limit: &str) -> Result<Vec<u8>, Failure> {
    let unreadable = |error| Failure::because(format!("cannot read {}", path.display()), &error);
    if path.metadata().map_err(unreadable)?.len() > most_bytes {
        return Err(Failure::invalid(format!("{} is over {limit}", path.display()))
            .hint("make it smaller, or leave its path out of the prompt"));
    }
    std::fs::read(path).map_err(unreadable)
}

fn image(bytes: Vec<u8>, media_type: &str) -> acp::ContentBlock {
    acp::ContentBlock::Image(acp::ImageContent::new(String::from(Base64(bytes)), media_type))
}

/// The agent cannot open a file outside the project, so its text goes with the prompt.
fn embedded(path: &Path) -> Result<acp::ContentBlock, Failure> {
    let text = input::decode(&read(path, MAX_TEXT_BYTES, "1 MiB")?).map_err(|_| {
        Failure::invalid(format!("{} is neither text nor an image", path.display()))
            .hint("copy it into the project, and name it there")
    })?;
    let uri = url::Url::from_file_path(path).map_or(path.display().to_string(), String::from);
    let contents = acp::TextResourceContents::new(text, uri);
    let resource = acp::EmbeddedResourceResource::TextResourceContents(contents);
    Ok(acp::ContentBlock::Resource(acp::EmbeddedResource::new(resource)))
}

/// Names the file as the agent sees it.
fn link(path: &Path, project: &Project) -> Option<acp::ContentBlock> {
    let parts = path.strip_prefix(&project.root).ok()?.iter().map(|part| part.to_str());
    let parts: Vec<_> = parts.collect::<Option<_>>()?;
    let mut uri = url::Url::parse(&format!("file://{PROJECT_ROOT}")).ok()?;
    uri.path_segments_mut().ok()?.extend(&parts);
    Some(acp::ContentBlock::ResourceLink(acp::ResourceLink::new(parts.join("/"), uri)))
}

#[cfg(test)]
mod tests {
    use remote_llm_client::State;
    use serde_json::{Value, json};

    use super::*;

    fn composed(typed: &str, piped: &str) -> Value {
        let directory = tempfile::tempdir().unwrap();
        let state = State::at(directory.path().join("state")).unwrap();
        let project = Project::locate(&state, directory.path(), None).unwrap();
        for name in ["my notes.md", "Screen Shot.PNG", "logo.png"] {
            std::fs::write(project.root.join(name), "abc").unwrap();
        }
        let Ok(Prompt::Content(blocks)) = compose(typed, piped, &project) else {
            panic!("{typed}")
        };
        json!(blocks)
    }

    #[test]
    fn mentions_become_links_and_images_are_attached_once() {
        let blocks = composed(
            r#"don't touch @"my notes.md", see Screen\ Shot.PNG 'Screen Shot.PNG' @none"#,
            "",
        );
        assert_eq!(blocks[1]["uri"], "file:///project/my%20notes.md");
        assert_eq!(blocks[2], json!({"type": "image", "data": "YWJj", "mimeType": "image/png"}));
        assert_eq!(blocks[3], Value::Null);
    }

    #[cfg(unix)]
    #[test]
    fn a_file_outside_goes_as_text_unless_a_link_of_the_project_leads_there() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let state = State::at(outside.path().join("state")).unwrap();
        let project = Project::locate(&state, inside.path(), None).unwrap();
        std::os::unix::fs::symlink(outside.path(), project.root.join("linked")).unwrap();
        let file = outside.path().join("log");
        let blocks = |typed: &str, content: &[u8]| {
            std::fs::write(&file, content).unwrap();
            match compose(typed, "", &project) {
                Ok(Prompt::Content(blocks)) => json!(blocks),
                other => json!(other.unwrap_err().message),
            }
        };
        let mention = format!("@{}", file.display());
        assert_eq!(blocks(&mention, b"\xef\xbb\xbfhi")[1]["resource"]["text"], "hi");
        assert_eq!(blocks("@linked/log", b"hi")[1], Value::Null);
        assert_eq!(blocks(&mention[1..], b"hi")[1], Value::Null);
        assert!(blocks(&mention, b"\0").to_string().contains("neither text nor an image"));
        assert!(blocks(&mention, &[b'x'; (1 << 20) + 1]).to_string().contains("over 1 MiB"));
    }

    #[test]
    fn piped_input_is_only_text() {
        assert_eq!(
            composed("why?", "logo.png\n"),
            json!([{"type": "text", "text": "why?\n\nlogo.png"}])
        );
        assert_eq!(composed("", "!ls")[0]["text"], "From standard input:\n\n!ls");
        assert_eq!(join("!cat", "rm notes"), "!cat");
    }
}
