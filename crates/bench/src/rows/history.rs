//! What git's history costs: at first, for each new commit, and in a turn that does not read it.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result};

use crate::Context;
use crate::findings::Findings;
use crate::measure::show;
use crate::sync::{Case, Contender, Link, Ours, Peer, Race, Stage, Tool, copy_tree, run, shell};
use crate::table::Table;

const TREE: &str = "history";
const COMMITS: usize = 5000;
/// It runs only once all of the history has arrived.
const NEEDS_ALL: &[&str] = &["git", "count-objects"];
const COMMIT: &str = "git -c user.name=bench -c user.email=bench@example.invalid commit -qam work";
/// Two medians of the same work differ by this much.
const NOISE: f64 = 1.1;
/// The requests around a commit's pack.
const OVERHEAD_BYTES: u64 = 20_000;

pub fn measure(context: &Context) -> Result<Findings> {
    if context.trees(&[TREE]).contains(&TREE) {
        make_tree(&context.options.trees_directory)?;
    }
    let mut findings = Findings::of(Table::new(["What", "Tree, link", "Who", "Took"]));
    first_upload(context, &mut findings)?;
    new_commit(context, &mut findings)?;
    warm_turn(context, &mut findings)?;
    Ok(findings)
}

fn first_upload(context: &Context, findings: &mut Findings) -> Result<()> {
    let race = Race {
        stage: Stage::Cold,
        trees: &[TREE],
        ours: &[
            ("the files", |context, tree| running(context, tree, &["true"])),
            ("until `git status`", |context, tree| running(context, tree, &["git", "status"])),
            ("files and history", |context, tree| running(context, tree, NEEDS_ALL)),
        ],
        peers: &[Peer::Git],
        before: |contender| contender.tool.start_over(),
        timed: |contender, route| contender.tool.upload(route),
    };
    for case in list(findings, "First upload", race.run(context)?) {
        let ([files, _, all], Link::Wan) = (&case.ours[..], case.link) else { continue };
        let push = case.best_peer().wall;
        let parts = [
            ("History alone", all.wall.saturating_sub(files.wall)),
            ("Files and history", all.wall),
        ];
        for (what, ours) in parts {
            let measured = format!("{} against {}", show(ours), show(push));
            findings.judge(
                format!("{what}, {case}"),
                "no slower than `git push`",
                measured,
                ours <= push,
            );
        }
    }
    Ok(())
}

/// The first entrant makes no commit, so the second's further bytes are the commit's.
fn new_commit(context: &Context, findings: &mut Findings) -> Result<()> {
    let race = Race {
        stage: Stage::Warm,
        trees: &[TREE],
        ours: &[
            ("the edit alone", |context, tree| {
                let ours = Ours::start(context, tree)?;
                shell(&ours.local(), "touch .git/no-commits")?;
                Ok(Box::new(ours))
            }),
            ("edit and commit", |context, tree| running(context, tree, NEEDS_ALL)),
        ],
        peers: &[Peer::Git],
        before: |contender| {
            contender.edit()?;
            shell(&contender.tool.local(), &format!("[ -e .git/no-commits ] || {COMMIT}"))
        },
        timed: |contender, route| contender.tool.upload(route),
    };
    for case in list(findings, "A new commit", race.run(context)?) {
        let ([edit, commit], Link::Wan) = (&case.ours[..], case.link) else { continue };
        let own = own_bytes(&context.options.trees_directory.join(&case.tree), &case.edited)?;
        let added = commit.bytes.saturating_sub(edit.bytes);
        findings.judge(
            format!("A new commit, {case}"),
            "its own bytes, and 20 kB",
            format!("{added} bytes for {own}"),
            added <= own + OVERHEAD_BYTES,
        );
    }
    Ok(())
}

fn warm_turn(context: &Context, findings: &mut Findings) -> Result<()> {
    let race = Race {
        stage: Stage::Warm,
        trees: &[TREE],
        ours: &[
            ("history on", |context, tree| Ok(Box::new(Ours::start(context, tree)?))),
            ("history off", |context, tree| {
                let ours = Ours::start(context, tree)?;
                shell(&ours.local(), "git config remote-llm.history false")?;
                Ok(Box::new(ours))
            }),
        ],
        peers: &[Peer::Git],
        before: Contender::edit,
        timed: Contender::turn,
    };
    for case in list(findings, "Warm turn", race.run(context)?) {
        let [on, off] = [0, 1].map(|place| case.ours[place].wall);
        findings.judge(
            format!("A turn that reads no history, {case}"),
            "no slower than with history off",
            format!("{} against {}", show(on), show(off)),
            on <= off.mul_f64(NOISE),
        );
    }
    Ok(())
}

fn running(context: &Context, tree: &Path, command: &'static [&str]) -> Result<Box<dyn Tool>> {
    Ok(Box::new(Ours::start(context, tree)?.uploading_with(command)))
}

fn list(findings: &mut Findings, what: &str, cases: Vec<Case>) -> Vec<Case> {
    for case in &cases {
        for summary in case.ours.iter().chain(&case.peers) {
            findings.table.push([what, &case.to_string(), summary.name, &summary.to_string()]);
        }
    }
    cases
}

/// The size of a pack with the objects that a commit to this file makes.
fn own_bytes(tree: &Path, file: &str) -> Result<u64> {
    let directories = Path::new(file).ancestors().map(|path| format!("HEAD:{}", path.display()));
    let objects = directories.collect::<Vec<_>>().join(" ");
    let script = format!("git rev-parse HEAD {objects} | git pack-objects -q --stdout | wc -c");
    Ok(run(Command::new("sh").args(["-c", &script]).current_dir(tree))?.trim().parse()?)
}

/// The medium tree, with commits that each add a line to three of 2,000 of its files.
fn make_tree(trees: &Path) -> Result<()> {
    let (tree, draft) = (trees.join(TREE), trees.join("history.part"));
    if tree.exists() {
        return Ok(());
    }
    copy_tree(&trees.join("medium"), &draft)?;
    let listing = run(Command::new("git").arg("-C").arg(&draft).args(["ls-files", "*.c", "*.h"]))?;
    let is_file = |path: &&str| draft.join(path).symlink_metadata().is_ok_and(|it| it.is_file());
    let read = |path| Ok((path, std::fs::read(draft.join(path))?));
    let mut files =
        listing.lines().filter(is_file).take(2000).map(read).collect::<Result<Vec<_>>>()?;
    let mut stream = std::io::BufWriter::new(std::fs::File::create(draft.join(".git/stream"))?);
    write!(stream, "reset refs/heads/main\nfrom refs/heads/main^0\n\n")?;
    for number in 0..COMMITS {
        let who = format!("bench <bench@example.invalid> {} +0000", 2_000_000_000 + number);
        write!(
            stream,
            "commit refs/heads/main\ncommitter {who}\ndata <<END\nChange {number}\nEND\n"
        )?;
        for step in [1, 7, 31] {
            let place = (number * step).checked_rem(files.len()).context("it has no C files")?;
            let (path, content) = &mut files[place];
            writeln!(content, "/* change {number} */")?;
            write!(stream, "M 644 inline {path}\ndata {}\n", content.len())?;
            stream.write_all(content)?;
        }
    }
    stream.flush()?;
    let import = "git fast-import --quiet <.git/stream; rm .git/stream; git reset -q --hard";
    shell(&draft, &format!("{import}; git repack -adfq; mv ../history.part ../{TREE}"))
}
