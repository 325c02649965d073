//! The methods for a turn's changes. They need no chat and no gateway, and they block.

use std::collections::BTreeSet;
use std::path::PathBuf;

use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::{Failure, rpc};
use remote_llm_sync::writeback::{Decision, Resolution, Selection, WriteBack, merge_texts};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::chats::{self, Place};
use super::paths;
use crate::changes;
use crate::setup::Setup;

#[derive(Deserialize)]
struct Part {
    number: u32,
    #[serde(default)]
    paths: BTreeSet<RelativePath>,
    #[serde(default)]
    hunks: Vec<usize>,
}

#[derive(Deserialize)]
struct Word {
    decision: Verb,
    #[serde(default)]
    resolution: Resolution,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    preview: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Verb {
    Accept,
    Reject,
    Undo,
    Redo,
    Reopen,
}

pub fn turns(setup: &Setup, params: &RawValue) -> Result<Value, Failure> {
    let (write_back, root) = open(setup, params)?;
    let reports = write_back.turns()?.into_iter().map(|turn| write_back.report(turn));
    let reports: Vec<_> = reports.collect::<Result<_, _>>()?;
    let (root, file) = (root.to_string_lossy(), write_back.history_file().to_string_lossy());
    Ok(json!({ "root": root, "historyFile": file, "turns": reports }))
}

pub fn diff(setup: &Setup, params: &RawValue) -> Result<Value, Failure> {
    let (selection, (write_back, _)) = (selection(params)?, open(setup, params)?);
    let diffs: Vec<_> = write_back.diff(&selection, |_| true)?.collect::<Result<_, _>>()?;
    let mut turn =
        changes::json(&write_back.report(selection.turn)?, diffs.iter().cloned().map(Ok))?;
    // Only the editor knows the encoding of a text that is not UTF-8.
    for (place, diff) in diffs.into_iter().enumerate() {
        for (name, content) in [("before", diff.before), ("after", diff.after)] {
            let side = &mut turn["files"][place][name];
            if let Some(content) = content.filter(|it| it.is_text() && side["text"].is_null()) {
                side["base64"] = json!(Base64(content.bytes));
            }
        }
    }
    Ok(turn)
}

pub fn decide(setup: &Setup, params: &RawValue) -> Result<Value, Failure> {
    let Word { decision, resolution, force, preview } = rpc::decode(params)?;
    let (selection, (mut write_back, _)) = (selection(params)?, open(setup, params)?);
    let decision = match (decision, resolution) {
        (Verb::Reopen, _) if preview || !selection.hunks.is_empty() => {
            return Err(Failure::invalid("reopen is for whole files, and has no preview"));
        }
        (Verb::Reopen, _) => return Ok(json!(write_back.reopen(&selection)?)),
        (Verb::Redo | Verb::Undo, Resolution::Mine) => {
            return Err(Failure::invalid("mine goes only with accept"));
        }
        (Verb::Accept, _) => Decision::Accept(resolution),
        (Verb::Redo, _) => Decision::Redo(resolution),
        (Verb::Reject, _) => Decision::Reject,
        (Verb::Undo, Resolution::Theirs) => {
            return Err(Failure::invalid("undo never overrules an edit").hint("ask for markers"));
        }
        (Verb::Undo, _) => {
            Decision::Undo { consent: force, markers: resolution == Resolution::Markers }
        }
    };
    Ok(json!(match preview {
        true => write_back.preview(&selection, decision)?,
        false => write_back.decide(&selection, decision)?,
    }))
}

pub fn merge(params: &RawValue) -> Result<Value, Failure> {
    #[derive(Deserialize)]
    struct Texts {
        base: String,
        mine: String,
        theirs: String,
    }
    let Texts { base, mine, theirs } = rpc::decode(params)?;
    let merged = merge_texts(&base, &mine, &theirs);
    Ok(json!({ "clean": merged.is_ok(), "text": merged.unwrap_or_else(|marked| marked) }))
}

fn selection(params: &RawValue) -> Result<Selection, Failure> {
    let Part { number, paths, hunks } = rpc::decode(params)?;
    if !hunks.is_empty() && paths.len() != 1 {
        return Err(Failure::invalid("hunks go with exactly one path"));
    }
    Ok(Selection { turn: number, paths, hunks })
}

fn open(setup: &Setup, params: &RawValue) -> Result<(WriteBack, PathBuf), Failure> {
    let Place { cwd } = rpc::decode(params)?;
    let project = chats::locate(setup, &cwd)?;
    let root = paths::as_the_editor_spells(&project.root, &cwd);
    Ok((WriteBack::open(&project.root, &project.state_directory)?, root))
}
