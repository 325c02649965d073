//! Finds the files that a typed prompt names: `@path` mentions, and images by path.

use std::path::{Path, PathBuf};

use remote_llm_client::{Project, Prompt};
use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::{Failure, PROJECT_ROOT, acp, shell_command};

/// The least that the providers accept.
const MAX_IMAGE_BYTES: u64 = 5_000_000;
const IMAGE_TYPES: [(&str, &str); 5] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
];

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
        let Some(path) = locate(mention.unwrap_or(&word), project) else { continue };
        if seen.contains(&path) {
            continue;
        }
        match image_type(&path) {
            Some(media_type) => blocks.push(image(&path, media_type)?),
            None if mention.is_some() => blocks.extend(link(&path, project)),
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

fn locate(word: &str, project: &Project) -> Option<PathBuf> {
    let word = word.trim_end_matches([',', '.', ':', ';', '?', '!', ')']);
    let places = match word.strip_prefix("~/") {
        _ if word.is_empty() => return None,
        Some(below_home) => vec![std::env::home_dir()?.join(below_home)],
        None => vec![PathBuf::from(word), project.root.join(word)],
    };
    places.into_iter().find_map(|path| dunce::canonicalize(path).ok())
}

fn image_type(path: &Path) -> Option<&'static str> {
    let extension = path.extension().filter(|_| path.is_file())?;
    IMAGE_TYPES.iter().find(|(name, _)| extension.eq_ignore_ascii_case(name)).map(|found| found.1)
}

fn image(path: &Path, media_type: &str) -> Result<acp::ContentBlock, Failure> {
    let unreadable = |error| Failure::because(format!("cannot read {}", path.display()), &error);
    if path.metadata().map_err(unreadable)?.len() > MAX_IMAGE_BYTES {
        return Err(Failure::invalid(format!("the image {} is over 5 MB", path.display()))
            .hint("scale it down, or leave its path out of the prompt"));
    }
    let data = String::from(Base64(std::fs::read(path).map_err(unreadable)?));
    Ok(acp::ContentBlock::Image(acp::ImageContent::new(data, media_type)))
}

/// Names the file as the agent sees it. What is outside the project is not there.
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
