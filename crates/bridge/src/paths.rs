//! Maps paths and `file:` URIs between the editor's project and the copy, at the boundaries of
//! their parts. Only fields that ACP defines as paths are mapped, never a message or a file's
//! content. A command's output is mapped on request.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use remote_llm_protocol::acp::{ContentBlock, EmbeddedResourceResource as Embedded};
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::{PROJECT_ROOT, without_project_root};
use serde_json::{Value, json};
use url::Url;

pub struct PathMap {
    /// The spellings of the project's root, the editor's first. None, if the copy is not the project.
    roots: Vec<String>,
    /// Paths have drive letters or hosts and backslashes, and case does not count.
    windows: bool,
}

/// The editor may have reached the project through a link, and knows its files only that way.
pub fn as_the_editor_spells(root: &Path, cwd: &Path) -> PathBuf {
    let is_root = |path: &&Path| dunce::canonicalize(path).is_ok_and(|path| path == root);
    cwd.ancestors().find(is_root).unwrap_or(root).to_owned()
}

impl PathMap {
    pub fn new<'a>(roots: impl IntoIterator<Item = &'a str>, windows: bool) -> Self {
        Self { roots: roots.into_iter().map(str::to_owned).collect(), windows }
    }

    /// From the editor to the agent.
    pub fn map_prompt(&self, blocks: &mut [ContentBlock]) {
        let roots = Vec::from_iter(self.roots.iter().map(|root| parts(root, self.windows)));
        for uri in blocks.iter_mut().filter_map(mentioned_uri) {
            let moved =
                |root: &Vec<String>| move_uri(uri, root, &parts(PROJECT_ROOT, false), self.windows);
            if let Some(moved) = roots.iter().find_map(moved) {
                *uri = moved;
            }
        }
    }

    /// From the agent to the editor: a session update, or the tool call of a permission request.
    pub fn map_update(&self, update: &mut Value) {
        if let Some(Value::String(title)) = update.get_mut("title") {
            *title = without_project_root(title);
        }
        // A path outside the copy is on the server. The editor would open its local namesake.
        if let Some(Value::Array(locations)) = update.get_mut("locations") {
            locations.retain_mut(|location| self.map_path(location));
        }
        let Some(content) = update.get_mut("content") else { return };
        self.map_block(content);
        for item in items(content) {
            if item["type"] == "diff" && !self.map_path(item) {
                let text = format!("Edited {} on the server", item["path"]);
                *item = json!({ "type": "content", "content": { "type": "text", "text": text } });
            } else if let Some(block) = item.get_mut("content") {
                self.map_block(block);
            }
        }
    }

    /// Takes a command's output from `unsent`, with the project's paths as local ones. Unless it
    /// `is_complete`, an end that may be the start of such a path stays behind.
    pub fn take_output(&self, unsent: &mut String, is_complete: bool) -> String {
        let Some(root) = self.roots.first() else { return std::mem::take(unsent) };
        let is_in_path = |it: char| it.is_alphanumeric() || "/._-~".contains(it);
        let prefix = format!("{PROJECT_ROOT}/");
        let whole_words = unsent.trim_end_matches(is_in_path).len();
        let last_word = &unsent[whole_words..];
        let may_go_on = (1..prefix.len()).any(|length| last_word.ends_with(&prefix[..length]));
        let end = if may_go_on && !is_complete { whole_words } else { unsent.len() };
        let text = String::from_iter(unsent.drain(..end));

        let separator = if self.windows { '\\' } else { '/' };
        let (mut mapped, mut done) = (String::new(), 0);
        for (place, _) in text.match_indices(&prefix) {
            let before = &text[..place];
            if !before.ends_with(is_in_path) || ends_with_colour(before) {
                mapped += &format!("{}{root}{separator}", &text[done..place]);
                done = place + prefix.len();
            }
        }
        mapped + &text[done..]
    }

    fn map_block(&self, block: &mut Value) {
        let Some((uri, root)) = uri_of(block).zip(self.roots.first()) else { return };
        let (from, to) = (parts(PROJECT_ROOT, false), parts(root, self.windows));
        if let Some(moved) = move_uri(uri, &from, &to, false) {
            *uri = moved;
        }
    }

    /// Says whether the item's `path` is in the project.
    fn map_path(&self, item: &mut Value) -> bool {
        let Some(local) = item["path"].as_str().and_then(|path| self.local_path(path)) else {
            return false;
        };
        item["path"] = local.into();
        true
    }

    fn local_path(&self, path: &str) -> Option<String> {
        let root = self.roots.first()?;
        let below = match path.trim_end_matches('/').strip_prefix(PROJECT_ROOT) {
            Some("") => return Some(root.clone()),
            Some(rest) => rest.strip_prefix('/')?,
            // Some agents give paths from their working directory.
            None => path.strip_prefix("./").unwrap_or(path),
        };
        let below: RelativePath = below.parse().ok()?;
        let separator = if self.windows { "\\" } else { "/" };
        let root = root.trim_end_matches(separator);
        Some(format!("{root}{separator}{}", below.as_str().replace('/', separator)))
    }
}

fn ends_with_colour(text: &str) -> bool {
    let is_parameter = |it: char| it.is_ascii_digit() || it == ';';
    let rest = text.strip_suffix(['m', 'K']);
    rest.is_some_and(|rest| rest.trim_end_matches(is_parameter).ends_with("\x1b["))
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

fn mentioned_uri(block: &mut ContentBlock) -> Option<&mut String> {
    match block {
        ContentBlock::ResourceLink(link) => Some(&mut link.uri),
        ContentBlock::Image(image) => image.uri.as_mut(),
        ContentBlock::Resource(embedded) => match &mut embedded.resource {
            Embedded::TextResourceContents(text) => Some(&mut text.uri),
            Embedded::BlobResourceContents(blob) => Some(&mut blob.uri),
            _ => None,
        },
        _ => None,
    }
}

fn uri_of(block: &mut Value) -> Option<&mut String> {
    let pointer = if block["type"] == "resource" { "/resource/uri" } else { "/uri" };
    match block.pointer_mut(pointer)? {
        Value::String(uri) => Some(uri),
        _ => None,
    }
}

/// The host, which is empty for this machine, and then the names of an absolute path.
fn parts(path: &str, windows: bool) -> Vec<String> {
    let names = path.split(|character| character == '/' || windows && character == '\\');
    let no_host = (!(windows && path.starts_with(r"\\"))).then_some("");
    no_host.into_iter().chain(names.filter(|name| !name.is_empty())).map(str::to_owned).collect()
}

/// `None` unless the URI names something at or below `from`. Its query and fragment stay.
fn move_uri(uri: &str, from: &[String], to: &[String], folds_case: bool) -> Option<String> {
    let old = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let names = old.path_segments()?.filter(|name| !name.is_empty());
    let mut names = [old.host_str().unwrap_or_default()]
        .into_iter()
        .chain(names)
        .map(|name| percent_decode_str(name).decode_utf8_lossy());
    let same = |name: &str, part: &str| {
        name == part || folds_case && name.to_lowercase() == part.to_lowercase()
    };
    if !from.iter().all(|part| names.next().is_some_and(|name| same(&name, part))) {
        return None;
    }
    let below = Vec::from_iter(names).join("/");
    if !below.is_empty() {
        below.parse::<RelativePath>().ok()?;
    }
    let mut new = Url::parse(&format!("file://{}/", to.first()?)).ok()?;
    new.path_segments_mut().ok()?.extend(&to[1..]).extend(below.split_terminator('/'));
    new.set_query(old.query());
    new.set_fragment(old.fragment());
    Some(new.into())
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::acp::ResourceLink;

    use super::*;

    const WINDOWS_ROOT: &str = r"C:\work\My App";

    fn sent(root: &str, uri: &str) -> String {
        let mut blocks = [ContentBlock::ResourceLink(ResourceLink::new("a", uri))];
        PathMap::new([root], !root.starts_with('/')).map_prompt(&mut blocks);
        json!(blocks)[0]["uri"].as_str().unwrap().to_owned()
    }

    #[test]
    fn a_mention_is_mapped_only_if_it_is_in_the_project() {
        for (root, uri, expected) in [
            (WINDOWS_ROOT, "file:///C:/work/My%20App/src/a%20b.ts", "file:///project/src/a%20b.ts"),
            (WINDOWS_ROOT, "file:///c%3A/Work/my%20app/A.ts#L3:9", "file:///project/A.ts#L3:9"),
            (WINDOWS_ROOT, r"file://C:\work\My App\a.ts", "file:///project/a.ts"),
            (WINDOWS_ROOT, "file:///C:/work/My%20App/", "file:///project"),
            (r"\\Host\share\app", "file://host/share/app/a", "file:///project/a"),
            (
                "/home/ü/app",
                "file:///home/%C3%BC/app/100%25?symbol=x",
                "file:///project/100%25?symbol=x",
            ),
            ("/app", "file://localhost/app/a", "file:///project/a"),
        ] {
            assert_eq!(sent(root, uri), expected);
        }
        for (root, outside) in [
            (WINDOWS_ROOT, "file:///C:/work/My%20App2/a.ts"),
            (WINDOWS_ROOT, "file:///D:/work/My%20App/a.ts"),
            ("/app", "file:///App/a"),
            ("/app", "file:///app/../other"),
            ("/app", "file:///app/..%2Fother"),
            ("/app", "https://example.test/app/a"),
        ] {
            assert_eq!(sent(root, outside), outside);
        }
    }

    #[test]
    fn a_diff_and_a_location_come_back_local_and_content_is_not_rewritten() {
        let update = |path: &str, uri: &str| {
            let link =
                json!({ "type": "resource", "resource": { "uri": uri, "text": "/project/a" } });
            json!({ "locations": [{ "path": path, "line": 3 }], "content": [
                { "type": "diff", "path": path, "oldText": "/project/a", "newText": "/project/b" },
                { "type": "content", "content": link },
            ] })
        };
        let mut mapped = update("/project/src/a b.ts", "file:///project/src/a%20b.ts");
        PathMap::new([WINDOWS_ROOT], true).map_update(&mut mapped);
        assert_eq!(
            mapped,
            update(r"C:\work\My App\src\a b.ts", "file:///C:/work/My%20App/src/a%20b.ts")
        );
    }

    #[test]
    fn a_path_in_output_is_local_wherever_a_chunk_ends_in_it() {
        let paths = PathMap::new(["/app"], false);
        for cut in 0..="at /project/a.py".len() {
            let (first, second) = "at /project/a.py:3".split_at(cut);
            let mut unsent = first.to_owned();
            let shown = paths.take_output(&mut unsent, false);
            unsent += second;
            assert_eq!(shown + &paths.take_output(&mut unsent, true), "at /app/a.py:3");
        }
        let mut others = "/my/project/a /project2/b \x1b[1m/project/c".to_owned();
        assert_eq!(paths.take_output(&mut others, true), "/my/project/a /project2/b \x1b[1m/app/c");
    }

    #[test]
    fn no_path_from_the_agent_leads_out_of_the_project() {
        let paths = PathMap::new([WINDOWS_ROOT], true);
        for path in [
            "/etc/passwd",
            "/project2/a",
            "/project/../a",
            r"/project/..\a",
            "../a",
            "/project/.git/config",
        ] {
            let mut update = json!({ "locations": [{ "path": path }], "content": [{ "type": "diff", "path": path }] });
            paths.map_update(&mut update);
            assert_eq!(
                (&update["locations"], &update["content"][0]["type"]),
                (&json!([]), &json!("content")),
                "{path}"
            );
        }
        assert_eq!(paths.local_path("/project/").unwrap(), WINDOWS_ROOT);
        assert_eq!(paths.local_path("./a/b").unwrap(), r"C:\work\My App\a\b");
    }
}
