//! Turns a scan into what a prompt says of its tree.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use remote_llm_history::home::State;
use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::files::{Confirmed, ContentHash, Edit, Manifest, Offer, SyncRequest};
use remote_llm_sync::ages;
use remote_llm_sync::chunk::{self, Packer};
use remote_llm_sync::folder::{Folder, Reader};
use remote_llm_sync::scan::Scan;
use remote_llm_sync::tree::{self, Tree};
use remote_llm_sync::writeback::{Notes, Status};

use super::early::Fresh;
use super::history::HistoryUpload;
use super::routes::SyncRoutes;
use super::state::{Base, Policy};
use super::upload::{Page, Source, Upload};
use super::{Prepared, Purpose, Settled, Shared, beside};

/// What may ride in a prompt: the edits, their content, and that content packed.
const MOST_INLINE_EDITS: usize = 500;
const MOST_INLINE_BYTES: u64 = 2 << 20;
const MOST_INLINE_CHUNK_BYTES: usize = 384 << 10;
/// Past this many, adopted paths that are not in the tree are forgotten.
const MOST_ADOPTED: usize = 20_000;

/// What a request said, for the end of its turn.
#[derive(Clone)]
pub struct Sent {
    /// What we know the session to have of the project.
    pub tree: Tree,
    /// What the turn has brought while it ran, applied or not, and up to which change set.
    pub fetched: Vec<Edit>,
    pub confirmed: Confirmed,
    /// The version of the repository that the copy had before.
    known_version: Option<ContentHash>,
    history: Option<Arc<HistoryUpload>>,
    pub notes: Option<Notes>,
    pub purpose: Purpose,
    pub gives_up: bool,
    has_same_files: bool,
}

impl Sent {
    /// For the rest of a turn of which this much has come.
    pub fn after(&self, offer: &Offer, settled: &Settled) -> Self {
        let known = if self.confirmed.copy == offer.last.copy { self.confirmed.number } else { 0 };
        let sets = offer.change_sets.iter().filter(|set| set.number > known);
        let edits: Vec<_> = sets.flat_map(|set| set.edits()).collect();
        // A file that stayed as it was here must not pass for uploaded on the server's word.
        let mut is_written = HashMap::new();
        for file in settled.reports.iter().flat_map(|report| &report.files) {
            *is_written.entry(&file.path).or_insert(true) &=
                file.status == Status::Applied && !file.merged;
        }
        let mut next = self.clone();
        let written = edits.iter().filter(|edit| is_written.get(&edit.path) == Some(&true));
        next.tree.apply(written.cloned());
        next.fetched.extend(edits);
        let confirmed = settled.confirmed.clone();
        Self { confirmed, notes: None, gives_up: false, has_same_files: false, ..next }
    }

    /// The version of the repository that the copy has now.
    pub fn head_version(&self) -> Option<ContentHash> {
        match &self.history {
            Some(upload) => upload.has_arrived().then_some(upload.version),
            None => self.known_version,
        }
    }

    /// The session's stored memory says all this already.
    pub fn is_remembered(&self) -> bool {
        self.has_same_files && self.head_version() == self.known_version
    }
}

impl Shared {
    pub(super) fn request(&self, link: &SyncRoutes, purpose: Purpose) -> Result<Prepared, Failure> {
        let write_back = self.lock()?;
        let (mut policy, fresh) = (self.files.policy()?, Arc::new(Fresh::default()));
        let early = (!self.files.knows(&link.session)).then(|| fresh.send_early(link));
        let (scan, base) = beside(
            || self.scan(&policy, &|hash, content| fresh.offer(hash, content)),
            || self.take_base(&link.session),
        );
        let (scan, Base { memory, tree_id: base_id }) = (scan?, base?);
        self.prune_adopted(&mut policy, &scan)?;
        let notes = purpose.for_agent.as_ref().map(|chat| write_back.notes(&link.session, chat));
        let (notes, review) = (notes.transpose()?, purpose.review);

        let mut source = Source { root: Folder::open(&self.root)?, fresh, made: HashMap::new() };
        let state = State::read(&self.root, &self.files.history(), &scan, policy.caps)?;
        let edits = memory.tree.as_ref().map(|base| base.edits_to(&scan.tree));
        let agreed_at = self.files.agreed_at(&link.session).filter(|_| edits.is_some());
        let aged = aged_files(&scan, edits.as_deref().unwrap_or_default(), agreed_at);
        let inline = (memory.tree.as_ref().zip(base_id).zip(edits))
            .and_then(|((base, id), edits)| inline(base, id, edits, &source));
        let has_same_files = aged.is_empty()
            && matches!(&inline, Some(Manifest::Inline { edits, .. }) if edits.is_empty());
        let (manifest, upload) = match inline {
            Some(manifest) => (manifest, None),
            None => {
                let pages = paginate(&Tree::default().edits_to(&scan.tree), &mut source);
                let hashes = pages.iter().map(|page| page.hash).collect();
                let upload = Upload::new(link.clone(), pages, source, early);
                (Manifest::Paged { upload: upload.id(), pages: hashes }, Some(upload))
            }
        };

        let known_version = memory.head_version;
        let is_new = |state: &State| Some(state.id().version) != known_version;
        let head = state.as_ref().map(|state| state.head(is_new(state)));
        let history =
            state.filter(is_new).map(|it| self.send_history(link, it, upload.as_ref(), &purpose));

        let Scan { tree, mut skipped, rules, .. } = scan;
        skipped.retain(|skipped| !skipped.reason.is_routine());
        let texts = notes.as_ref().map(|notes| notes.texts.clone()).unwrap_or_default();
        let gives_up = write_back.gives_up(&link.session);
        let (fetched, confirmed) = Default::default();
        let sent = Sent {
            fetched,
            confirmed,
            gives_up,
            tree,
            known_version,
            history,
            notes,
            purpose,
            has_same_files,
        };
        self.sent.lock().insert(link.session.clone(), Arc::new(sent));
        let request = SyncRequest {
            confirmed: memory.confirmed,
            caps: policy.caps,
            manifest,
            head,
            rules,
            ages: Base64(ages::pack(&aged)),
            review,
            gives_up,
        };
        Ok(Prepared { request, upload, skipped, notes: texts })
    }

    /// The upload of this state that is under way, or else a new one.
    fn send_history(
        &self,
        link: &SyncRoutes,
        state: State,
        files: Option<&Upload>,
        purpose: &Purpose,
    ) -> Arc<HistoryUpload> {
        let running = self.sent_history.lock().remove(&link.session);
        let running = running.filter(|it| it.version == state.id().version && it.is_running());
        let upload = running.unwrap_or_else(|| {
            Arc::new(HistoryUpload::start(link.clone(), state, files.map(Upload::over)))
        });
        if purpose.for_agent.is_some() {
            upload.hurry();
        }
        self.sent_history.lock().insert(link.session.clone(), upload.clone());
        upload
    }

    /// A path that is absent may be a change that waits for the user, and so is kept.
    fn prune_adopted(&self, policy: &mut Policy, scan: &Scan) -> Result<(), Failure> {
        let before = policy.adopted.len();
        policy.adopted.retain(|path| {
            scan.untracked.binary_search(path).is_ok()
                || before <= MOST_ADOPTED && scan.tree.get(path.as_str()).is_none()
        });
        if policy.adopted.len() < before {
            self.files.save_policy(policy)?;
        }
        Ok(())
    }
}

/// The places and times of the files that were edited, or touched since both ends agreed. Without
/// such a moment, those are all.
fn aged_files(scan: &Scan, edits: &[Edit], agreed_at: Option<i64>) -> Vec<(usize, i64)> {
    let mut edited =
        edits.iter().filter_map(|it| scan.tree.position(it.path.as_str()).ok()).peekable();
    let is_aged = |&(at, time): &(usize, i64)| {
        (edited.next_if_eq(&at).is_some() || agreed_at.is_none_or(|agreed| time > agreed))
            && scan.tree.entries()[at].1.hash().is_some()
    };
    scan.modified.iter().copied().enumerate().filter(is_aged).collect()
}

fn paginate(edits: &[Edit], source: &mut Source) -> Vec<Page> {
    let page =
        |(edits, bytes): (&[Edit], _)| Page { hash: source.keep(bytes), edits: edits.to_vec() };
    tree::pages(edits).map(page).collect()
}

/// Gives `None` if the differences are too large for a prompt.
fn inline(
    base: &Tree,
    base_id: ContentHash,
    edits: Vec<Edit>,
    source: &Source,
) -> Option<Manifest> {
    if edits.len() > MOST_INLINE_EDITS {
        return None;
    }
    let mut wanted: HashSet<_> =
        edits.iter().filter_map(|edit| edit.entry.as_ref()?.hash()).collect();
    if !wanted.is_empty() {
        // Comparing first bytes is far cheaper than hashing each of a large tree's hashes again.
        let mut first_bytes = [false; 256];
        wanted.iter().for_each(|hash| first_bytes[usize::from(hash.as_bytes()[0])] = true);
        for hash in base.hashes().filter(|hash| first_bytes[usize::from(hash.as_bytes()[0])]) {
            wanted.remove(&hash);
        }
    }
    let (mut packer, mut reader) = (Packer::default(), Reader::new(&source.root));
    for edit in &edits {
        let Some(entry) = &edit.entry else { continue };
        if entry.hash().is_some_and(|hash| wanted.remove(&hash)) {
            if packer.bytes() as u64 + entry.size() > MOST_INLINE_BYTES {
                return None;
            }
            packer.add(&source.content(edit, &mut reader)?);
        }
    }
    let chunk = (!packer.is_empty()).then(|| Base64(packer.finish(chunk::USUAL_LEVEL)));
    let fits = chunk.as_ref().is_none_or(|chunk| chunk.0.len() <= MOST_INLINE_CHUNK_BYTES);
    fits.then_some(Manifest::Inline { base: base_id, edits, chunk })
}
