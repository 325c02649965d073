//! Decides what becomes of one local path. Applying and undoing both come down to this.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::content::{Content, Kind, bytes_of};
use super::merge::{Merge, Pick};
use super::reason::Reason;

/// What to do where both sides changed the same thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Resolution {
    /// Leave the local file and report the conflict.
    #[default]
    Report,
    /// Keep the local lines, or the local file if it cannot be merged by line.
    Mine,
    /// Replace those lines, or that file.
    Theirs,
    /// Write both sides between conflict markers, if they are text.
    Markers,
}

/// What is at a local path now.
#[derive(Clone, Debug)]
pub(super) enum Local {
    Missing,
    /// Something that is not a file or link is there, or a parent is not a directory.
    Obstructed,
    Present {
        content: Content,
        /// Unix permission bits.
        mode: Option<u32>,
        /// Why it cannot be replaced just now.
        barrier: Option<Reason>,
    },
}

impl Local {
    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::Present { content, .. } => Some(content),
            Self::Missing | Self::Obstructed => None,
        }
    }
}

pub(super) struct Sides<'a> {
    /// What the change starts from.
    pub base: Option<&'a Content>,
    /// What the change makes of it.
    pub wanted: Option<&'a Content>,
    pub local: &'a Local,
    /// Whether the server was given the local file, or made it.
    pub shared: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The local path has the change already.
    Keep,
    /// Write this, or with `None` delete.
    Become(Option<Content>),
    Wait(Reason),
}

pub(super) fn reconcile(sides: &Sides<'_>, resolution: Resolution) -> Verdict {
    let Sides { base, wanted, local, shared } = *sides;
    let Local::Present { content: local, barrier, .. } = local else {
        return match wanted {
            None => Verdict::Keep,
            Some(_) if matches!(local, Local::Obstructed) => Verdict::Wait(Reason::Obstructed),
            Some(_) if base.is_some() && resolution == Resolution::Mine => Verdict::Keep,
            Some(_) if base.is_some() && resolution != Resolution::Theirs => {
                Verdict::Wait(Reason::DeletedHere)
            }
            Some(wanted) => Verdict::Become(Some(wanted.clone())),
        };
    };
    let outcome = match wanted {
        Some(wanted) => combine(base, local, wanted, resolution).map(Some),
        None if base.is_some_and(|base| base.same_as(local)) => Ok(None),
        None => Err(Reason::EditedHere),
    };
    let outcome = match outcome {
        Err(_) if resolution == Resolution::Theirs => Ok(wanted.cloned()),
        Err(_) if resolution == Resolution::Mine => return Verdict::Keep,
        outcome => outcome,
    };
    match (outcome, barrier) {
        (Ok(Some(content)), _) if content == *local => Verdict::Keep,
        _ if !shared => Verdict::Wait(Reason::NotUploaded),
        (Err(conflict), _) => Verdict::Wait(conflict),
        (Ok(_), Some(barrier)) => Verdict::Wait(barrier.clone()),
        (Ok(target), None) => Verdict::Become(target),
    }
}

/// The bytes and the executable bit are merged apart from each other.
fn combine(
    base: Option<&Content>,
    local: &Content,
    wanted: &Content,
    resolution: Resolution,
) -> Result<Content, Reason> {
    let kind = match base {
        Some(base) if base.kind == wanted.kind => local.kind,
        None if wanted.kind == Kind::File => local.kind,
        _ => wanted.kind,
    };
    if local.same_as(wanted) || base.is_some_and(|base| base.same_as(local)) {
        return Ok(Content { kind, bytes: wanted.bytes.clone() });
    }
    if local.kind != Kind::Link && base.is_some_and(|base| base.same_as(wanted)) {
        return Ok(Content { kind, bytes: local.bytes.clone() });
    }
    if !(local.is_text() && wanted.is_text() && base.is_none_or(Content::is_text)) {
        return Err(Reason::Unmergeable);
    }
    let merge = Merge::of(bytes_of(base), &local.bytes, &wanted.bytes);
    let pick = match resolution {
        Resolution::Report if merge.has_conflicts() => return Err(Reason::Overlap),
        Resolution::Report | Resolution::Markers => Pick::Markers,
        Resolution::Mine => Pick::Local,
        Resolution::Theirs => Pick::Wanted,
    };
    Ok(Content { kind, bytes: merge.text(pick) })
}
