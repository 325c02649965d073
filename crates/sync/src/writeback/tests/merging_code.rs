//! Merges generated edits of code beside `git merge-file`. The edits are made to a list of
//! functions, so the right result is known.

use std::fs;
use std::process::Command;

use fastrand::Rng;

use crate::writeback::merge::{Merge, Pick};

/// Few enough that functions share most of their lines, as real ones do.
const STATEMENTS: [&str; 5] =
    ["value = load()", "check(value)", "log(value)", "total += 1", "return value"];

#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Agent,
    Both,
}

/// A place in the file, as it is in the base and as an author leaves it. Either may be empty.
struct Place {
    base: String,
    edit: Option<(Author, String)>,
}

fn function(name: &str, body: &[&str], braces: bool) -> String {
    let body: String = body.iter().map(|line| format!("    {line}\n")).collect();
    match braces {
        true => format!("fn {name}() {{\n{body}}}\n\n"),
        false => format!("def {name}():\n{body}\n\n"),
    }
}

fn places(random: &mut Rng) -> Vec<Place> {
    let (braces, variety) = (random.bool(), random.usize(1..=STATEMENTS.len()));
    let mut places = Vec::new();
    for number in 0..random.usize(4..14) {
        let length = random.usize(1..4);
        let mut body: Vec<_> = (0..length).map(|_| STATEMENTS[random.usize(..variety)]).collect();
        let name = format!("part_{number}");
        let whole = function(&name, &body, braces);
        let (base, edited) = match random.u8(..12) {
            0 | 1 => (String::new(), Some(whole)),
            2 => (whole, Some(String::new())),
            3 => {
                body[random.usize(..length)] = "changed()";
                (whole, Some(function(&name, &body, braces)))
            }
            4 => {
                body.insert(random.usize(..=length), STATEMENTS[random.usize(..variety)]);
                (whole, Some(function(&name, &body, braces)))
            }
            _ => (whole, None),
        };
        let author = [Author::User, Author::Agent, Author::Both][random.usize(..3)];
        places.push(Place { base, edit: edited.map(|text| (author, text)) });
    }
    places
}

fn text(places: &[Place], authors: &[Author]) -> String {
    let place_text = |place: &Place| match &place.edit {
        Some((author, edited)) if authors.contains(author) => edited.clone(),
        _ => place.base.clone(),
    };
    places.iter().map(place_text).collect()
}

fn merged(base: &str, user: &str, agent: &str) -> Option<String> {
    let merge = Merge::of(base.as_bytes(), user.as_bytes(), agent.as_bytes());
    (!merge.has_conflicts()).then(|| String::from_utf8(merge.text(Pick::Markers)).unwrap())
}

fn merged_by_git(base: &str, user: &str, agent: &str) -> Option<String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("base", base), ("user", user), ("agent", agent)] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let mut git = Command::new("git");
    git.args(["merge-file", "-p", "user", "base", "agent"]).current_dir(&directory);
    let output = git.output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_merge_is_never_wrong_where_git_is_right_and_doubles_nothing() {
    use Author::{Agent, Both, User};
    let (mut right, mut right_by_git, mut wrong, mut wrong_by_git) = (0, 0, 0, 0);
    for seed in 0..2000 {
        let places = places(&mut Rng::with_seed(seed));
        let [base, user, agent, intended] =
            [&[][..], &[User, Both], &[Agent, Both], &[User, Agent, Both]]
                .map(|authors| text(&places, authors));
        let (ours, by_git) = (merged(&base, &user, &agent), merged_by_git(&base, &user, &agent));
        let is_right = |result: &Option<String>| result.as_ref() == Some(&intended);
        right += u32::from(is_right(&ours));
        right_by_git += u32::from(is_right(&by_git));
        wrong_by_git += u32::from(by_git.is_some() && !is_right(&by_git));
        let Some(ours) = ours.filter(|ours| *ours != intended) else { continue };
        wrong += 1;
        let case = format!("seed {seed}\n{base}-- user\n{user}-- agent\n{agent}-- merged\n{ours}");
        assert!(!is_right(&by_git), "{case}");
        assert!((0..14).all(|it| ours.matches(&format!(" part_{it}(")).count() <= 1), "{case}");
    }
    println!("right: {right}, by git {right_by_git}; wrong: {wrong}, by git {wrong_by_git}");
    // Calling everything a conflict would pass the rest.
    assert!(right * 100 >= right_by_git * 98 && wrong <= wrong_by_git);
}

#[test]
fn a_block_that_both_sides_add_comes_once_or_as_a_conflict() {
    let file = |names: &str| -> String {
        names.split(' ').map(|name| function(name, &["return 1"], false)).collect()
    };
    for (base, user, agent) in
        [("old a b", "old a added b", "a added b"), ("a b c d", "added a b c d", "a b c added d")]
    {
        let result = merged(&file(base), &file(user), &file(agent));
        assert!(result.is_none_or(|text| text.matches("def added").count() == 1), "{agent}");
    }
    assert_eq!(merged("a\nb\nc\n", "import os\na\nb\nc\n", "a\nb\nimport os\nc\n"), None);
    assert_eq!(merged("a\nb\nc\n", "done\nb\nc\n", "a\nb\ndone\n").unwrap(), "done\nb\ndone\n");
}

#[test]
fn a_pick_touches_only_the_lines_in_conflict() {
    let merge =
        Merge::of(b"1\r\n2\r\n3\r\n4", b"one\r\n2\r\n3\r\nmine", b"1\r\n2\r\n3\r\ntheirs\r\n");
    let text = |pick| String::from_utf8(merge.text(pick)).unwrap();
    assert_eq!(text(Pick::Local), "one\r\n2\r\n3\r\nmine");
    assert_eq!(text(Pick::Wanted), "one\r\n2\r\n3\r\ntheirs\r\n");
    let marked = "<<<<<<< ours\r\nmine\r\n=======\r\ntheirs\r\n>>>>>>> theirs\r\n";
    assert_eq!(text(Pick::Markers), format!("one\r\n2\r\n3\r\n{marked}"));
}
