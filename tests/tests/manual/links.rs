//! Each relative link in the Markdown files, and each page that the code names, exists.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::in_repository;

const INDEX: &str = "docs/README.md";

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let pages = files(&["*.md"]);
    assert!(pages.iter().any(|page| page == INDEX));
    let mut broken = Vec::new();
    for page in pages {
        for link in links(&read(&page)) {
            let (file, anchor) = follow(&page, &link);
            let has = |anchor| anchors(&fs::read_to_string(&file).unwrap()).contains(anchor);
            if !(file.exists() && anchor.is_none_or(has)) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_each_page() {
    let listed = links(&read(INDEX));
    let listed = listed.iter().filter_map(|link| follow(INDEX, link).0.canonicalize().ok());
    let listed = BTreeSet::from_iter(listed);
    let mut pages = files(&["docs/*.md"]);
    pages.retain(|page| !listed.contains(&in_repository(page).canonicalize().unwrap()));
    assert_eq!(pages, [INDEX], "only the index itself is missing from it");
}

#[test]
fn each_page_that_the_code_names_exists() {
    let mut named = Vec::new();
    // Tests make up projects that have a folder of that name.
    for file in files(&[".", ":!docs", ":!tests", ":!*.test.ts"]) {
        let text = read(&file);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let words = code.split(|it: char| !it.is_ascii_alphanumeric() && !"/-_.".contains(it));
        let pages = words.map(|word| word.trim_end_matches('.'));
        let pages = pages.filter(|word| word.starts_with("docs/") && word.ends_with(".md"));
        named.extend(pages.map(|page| (file.clone(), page.to_owned())));
    }
    assert!(named.iter().any(|(file, _)| file == ".env.example"));
    named.retain(|(_, page)| !in_repository(page).exists());
    assert_eq!(named, []);
}

#[test]
fn links_and_anchors_are_read_as_github_does() {
    let page = "# `SANDBOX=off`\n## Users' keys, too\n## Limits\n## Limits\n\
        [a](a.md#b) ![c](c.png) [d](https://d.test) <img src=\"e.png\">\n```\n# no [f](f.md)\n```\n";
    assert_eq!(links(page), ["a.md#b", "c.png", "e.png"]);
    let expected = ["limits", "limits-1", "sandboxoff", "users-keys-too"];
    assert_eq!(Vec::from_iter(anchors(page)), expected);
}

/// Those that git tracks or would add, from the repository's root.
fn files(patterns: &[&str]) -> Vec<String> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-co", "--exclude-standard", "--"]).args(patterns);
    let output = git.current_dir(in_repository("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listed = String::from_utf8(output.stdout).unwrap();
    listed.lines().filter(|file| in_repository(file).is_file()).map(str::to_owned).collect()
}

fn read(file: &str) -> String {
    String::from_utf8_lossy(&fs::read(in_repository(file)).unwrap()).into_owned()
}

fn follow<'a>(page: &str, link: &'a str) -> (PathBuf, Option<&'a str>) {
    let (path, anchor) = link.split_once('#').map_or((link, None), |(path, to)| (path, Some(to)));
    let file = if path.is_empty() { page.into() } else { Path::new(page).with_file_name(path) };
    (in_repository(file), anchor)
}

/// The relative ones, with those of images.
fn links(page: &str) -> Vec<String> {
    let all = Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.to_string())
        }
        Event::Html(html) | Event::InlineHtml(html) => {
            Some(html.split_once("src=\"")?.1.split_once('"')?.0.to_owned())
        }
        _ => None,
    });
    all.filter(|link| !link.contains("://")).collect()
}

fn anchors(page: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    let mut text = String::new();
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let mut name = text.to_lowercase().replace(' ', "-");
                name.retain(|it| it.is_alphanumeric() || "-_".contains(it));
                let numbered = (1..).map(|number| format!("{name}-{number}"));
                let free =
                    [name.clone()].into_iter().chain(numbered).find(|it| !anchors.contains(it));
                anchors.extend(free);
            }
            _ => {}
        }
    }
    anchors
}
