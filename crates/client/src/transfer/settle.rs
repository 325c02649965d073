//! Hands offered change sets to write-back, with the content that it asks for.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{
    Change, ChangeSet, Confirmed, ContentHash, Entry, GitWork, Offer,
};
use remote_llm_sync::tree::Tree;
use remote_llm_sync::writeback::{Incoming, IncomingBranch, Received, Report, WriteBack};

use super::download::unpack;
use super::request::Sent;
use super::routes::SyncRoutes;
use super::state::{Base, Memory};
use super::{NewBranch, Settled, Shared, beside};

impl Shared {
    /// `sent` is the request whose turn made this offer, if one of ours did.
    pub(super) fn settle(
        &self,
        link: &SyncRoutes,
        offer: &Offer,
        hold: bool,
        sent: Option<&Sent>,
    ) -> Result<Settled, Failure> {
        let mut write_back = self.lock()?;
        self.remembered.lock().remove(&link.session);
        let Memory { confirmed, head_version, tree } = match sent {
            Some(sent) => Memory {
                confirmed: sent.confirmed.clone(),
                head_version: sent.head_version(),
                tree: None,
            },
            None => self.files.memory(&link.session)?,
        };
        if let Some(notes) = sent.and_then(|sent| sent.notes.as_ref()) {
            write_back.notes_delivered(notes)?;
        }
        if sent.is_some_and(|sent| sent.gives_up) {
            write_back.gave_up(&link.session);
        }
        let known = if confirmed.copy == offer.last.copy { confirmed.number } else { 0 };
        let sets: Vec<_> = offer.change_sets.iter().filter(|set| set.number > known).collect();
        let last = Confirmed { number: offer.last.number.max(known), ..offer.last.clone() };
        let withheld = sets.iter().flat_map(|set| set.withheld.clone()).collect();
        if sets.is_empty() && sent.map_or(confirmed == last, |sent| sent.is_remembered()) {
            return Ok(Settled { confirmed: last, ..Settled::default() });
        }

        // Write-back mostly waits for the disk, and the next tree is worked out meanwhile.
        let next = || {
            let mut tree = sent.map(|sent| sent.tree.clone()).or(tree);
            if let Some(tree) = &mut tree {
                let fetched = sent.iter().flat_map(|sent| sent.fetched.iter().cloned());
                tree.apply(fetched.chain(sets.iter().flat_map(|set| set.edits())));
            }
            let memory = Memory { confirmed: last.clone(), head_version, tree };
            let draft = self.files.draft_memory(&link.session, &memory);
            (draft, self.is_watching().then(|| Base::of(memory)))
        };
        let (reports, (draft, base)) =
            beside(|| self.apply(link, &mut write_back, offer, &sets, sent, hold), next);
        let reports = reports?;
        draft?.publish()?;
        base.into_iter().for_each(|base| self.remember(&link.session, base));
        Ok(Settled { reports, withheld, confirmed: last, notices: Vec::new() })
    }

    /// The server's word on what was uploaded does not count. Without our own, a scan tells.
    fn apply(
        &self,
        link: &SyncRoutes,
        write_back: &mut WriteBack,
        offer: &Offer,
        sets: &[&ChangeSet],
        sent: Option<&Sent>,
        hold: bool,
    ) -> Result<Vec<Report>, Failure> {
        let sets: Vec<_> = sets.iter().copied().filter(|set| set.has_work()).collect();
        let scan;
        let uploaded = match sent {
            _ if sets.is_empty() => return Ok(Vec::new()),
            Some(sent) => &sent.tree,
            None => {
                scan = self.scan(&self.files.policy()?, &|_, _| {})?;
                &scan.tree
            }
        };
        self.adopt(&sets, uploaded)?;
        if let Some(chunk) = &offer.chunk {
            write_back.add_contents(unpack(&chunk.0)?.contents().map(|(_, content)| content))?;
        }
        let receive = |set: &ChangeSet| {
            let incoming = Incoming {
                id: &format!("{}-{}", offer.last.copy, set.number),
                session: &link.session,
                set,
                uploaded,
                typed: match set.turn {
                    Some(_) => sent.is_some_and(|sent| sent.purpose.for_agent.is_none()),
                    None => self.typing.load(Ordering::Relaxed),
                },
                unavailable: &[],
                hold: hold || set.review,
            };
            self.receive(link, write_back, &[set], |write_back, unavailable| {
                write_back.receive(&Incoming { unavailable, ..incoming })
            })
        };
        sets.into_iter().map(receive).collect()
    }

    /// Gives all that is offered as one branch. Nothing of the session is remembered.
    pub(super) fn settle_as_branch(
        &self,
        link: &SyncRoutes,
        offer: &Offer,
        branch: &NewBranch,
        hold: bool,
    ) -> Result<Settled, Failure> {
        let mut write_back = self.lock()?;
        let sets: Vec<_> = offer.change_sets.iter().filter(|set| set.has_work()).collect();
        let mut reports = Vec::new();
        if let Some(last) = sets.last() {
            let scan = self.scan(&self.files.policy()?, &|_, _| {})?;
            let incoming = IncomingBranch {
                id: &format!("{}-{}", offer.last.copy, last.number),
                session: &link.session,
                sets: &sets,
                name: &branch.name,
                message: &branch.message,
                uploaded: &scan.tree,
                unavailable: &[],
                hold,
            };
            reports.push(self.receive(
                link,
                &mut write_back,
                &sets,
                |write_back, unavailable| {
                    write_back.receive_as_branch(&IncomingBranch { unavailable, ..incoming })
                },
            )?);
        }
        let withheld = offer.change_sets.iter().flat_map(|set| set.withheld.clone()).collect();
        Ok(Settled { reports, withheld, confirmed: offer.last.clone(), notices: Vec::new() })
    }

    /// Fetches what `attempt` needs of the sets, and tells it what the gateway does not have.
    fn receive(
        &self,
        link: &SyncRoutes,
        write_back: &mut WriteBack,
        sets: &[&ChangeSet],
        attempt: impl Fn(&mut WriteBack, &[ContentHash]) -> Result<Received, Failure>,
    ) -> Result<Report, Failure> {
        let mut unavailable = Vec::new();
        loop {
            let needed = match attempt(write_back, &unavailable)? {
                Received::Done(report) => return Ok(report),
                Received::Needs(needed) => needed,
            };
            let changes = sets.iter().flat_map(|set| &set.changes);
            let entries = changes.flat_map(|change| [&change.before, &change.after]).flatten();
            let pieces = sets.iter().flat_map(|set| &set.git).flat_map(GitWork::pack);
            let sizes: HashMap<_, _> = (entries.filter_map(|it| Some((it.hash()?, it.size()))))
                .chain(pieces.map(|piece| (*piece, GitWork::PIECE_BYTES as u64)))
                .collect();
            let needed =
                needed.into_iter().map(|hash| (hash, sizes.get(&hash).copied().unwrap_or(0)));
            unavailable.extend(self.download(link, needed.collect(), |contents| {
                write_back.add_contents(contents.into_iter().map(|(_, content)| content))
            })?);
        }
    }

    /// Lifts the lower caps for what the agent made or enlarged. A path that holds a local file
    /// which stayed here is not adopted, or a server could get the file by claiming to have made it.
    fn adopt(&self, sets: &[&ChangeSet], uploaded: &Tree) -> Result<(), Failure> {
        let mut policy = self.files.policy()?;
        let (count, cap) = (policy.adopted.len(), policy.caps.untracked.file_bytes);
        for Change { path, before, after } in sets.iter().flat_map(|set| &set.changes) {
            let made = after
                .as_ref()
                .filter(|it| it.is_file_or_link())
                .map(Entry::size)
                .is_some_and(|size| before.is_none() || size > cap);
            let absent = || self.root.join(path.as_str()).symlink_metadata().is_err();
            if made && (uploaded.has_file_or_link(path.as_str()) || absent()) {
                policy.adopted.insert(path.clone());
            }
        }
        if policy.adopted.len() > count {
            self.files.save_policy(&policy)?;
        }
        Ok(())
    }
}
