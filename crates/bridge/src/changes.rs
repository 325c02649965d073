//! The methods for a turn's changes. They need no chat and no gateway, and they block.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use remote_llm_client::Setup;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::RelativePath;
use remote_llm_sync::writeback::{Decision, Resolution, Selection, WriteBack, merge_texts};
use serde::Deserialize;
use serde_json::{Value, json};
use ts_rs::TS;

use crate::paths;
use crate::project::{InFolder, locate};

#[derive(Deserialize, TS)]
pub struct TurnPart {
    cwd: PathBuf,
    number: u32,
    #[serde(default)]
    paths: BTreeSet<RelativePath>,
    #[serde(default)]
    hunks: Vec<usize>,
}

#[derive(Deserialize, TS)]
pub struct DecideRequest {
    #[serde(flatten)]
    part: TurnPart,
    /// Only the turn's commits are meant.
    #[serde(default)]
    commits: bool,
    decision: DecisionKind,
    #[serde(default)]
    resolution: Resolution,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    preview: bool,
}

#[derive(Deserialize, TS)]
#[serde(rename_all = "camelCase")]
enum DecisionKind {
    Accept,
    Reject,
    Undo,
    Redo,
    Reopen,
}

pub fn turns(setup: &Setup, place: InFolder) -> Result<Value, Failure> {
    let (write_back, root) = open(setup, &place.cwd)?;
    let reports = write_back.turns()?.into_iter().map(|turn| write_back.report(turn));
    let reports: Vec<_> = reports.collect::<Result<_, _>>()?;
    let (root, file) = (root.to_string_lossy(), write_back.history_file().to_string_lossy());
    Ok(json!({ "root": root, "historyFile": file, "turns": reports }))
}

pub fn diff(setup: &Setup, part: TurnPart) -> Result<Value, Failure> {
    let (selection, (write_back, _)) = (part.selection()?, open(setup, &part.cwd)?);
    write_back.report(selection.turn)?.with_diffs(write_back.diff(&selection, |_| true)?)
}

pub fn decide(setup: &Setup, request: DecideRequest) -> Result<Value, Failure> {
    let DecideRequest { part, commits, decision, resolution, force, preview } = request;
    let (selection, (mut write_back, _)) = (part.selection()?, open(setup, &part.cwd)?);
    let decision = match (decision, resolution) {
        (DecisionKind::Reopen, _) if preview || !selection.hunks.is_empty() => {
            return Err(Failure::invalid("reopen is for whole files, and has no preview"));
        }
        _ if commits && (preview || !selection.is_whole()) => {
            return Err(Failure::invalid("commits go with no path, and have no preview"));
        }
        (DecisionKind::Reopen, _) => return Ok(json!(write_back.reopen(&selection)?)),
        (DecisionKind::Redo | DecisionKind::Undo, Resolution::Mine) => {
            return Err(Failure::invalid("mine goes only with accept"));
        }
        (DecisionKind::Accept, _) => Decision::Accept(resolution),
        (DecisionKind::Redo, _) => Decision::Redo(resolution),
        (DecisionKind::Reject, _) => Decision::Reject,
        (DecisionKind::Undo, Resolution::Theirs) => {
            return Err(Failure::invalid("undo never overrules an edit").hint("ask for markers"));
        }
        (DecisionKind::Undo, _) => {
            Decision::Undo { consent: force, markers: resolution == Resolution::Markers }
        }
    };
    Ok(json!(match preview {
        true => write_back.preview(&selection, decision)?,
        false if commits => write_back.decide_commits(selection.turn, decision)?,
        false => write_back.decide(&selection, decision)?,
    }))
}

#[derive(Deserialize)]
pub struct MergeRequest {
    base: String,
    mine: String,
    theirs: String,
}

pub fn merge(MergeRequest { base, mine, theirs }: MergeRequest) -> Value {
    let merged = merge_texts(&base, &mine, &theirs);
    json!({ "clean": merged.is_ok(), "text": merged.unwrap_or_else(|marked| marked) })
}

impl TurnPart {
    fn selection(&self) -> Result<Selection, Failure> {
        if !self.hunks.is_empty() && self.paths.len() != 1 {
            return Err(Failure::invalid("hunks go with exactly one path"));
        }
        Ok(Selection { turn: self.number, paths: self.paths.clone(), hunks: self.hunks.clone() })
    }
}

fn open(setup: &Setup, cwd: &Path) -> Result<(WriteBack, PathBuf), Failure> {
    let project = locate(setup, cwd)?;
    let root = paths::as_the_editor_spells(&project.root, cwd);
    Ok((WriteBack::open(&project.root, &project.state_directory)?, root))
}
