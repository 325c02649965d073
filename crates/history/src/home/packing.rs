//! Turns a state into deliveries: first an outline, if the repository is large, and then the whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::sync::Arc;

use remote_llm_protocol::Failure;

use super::chain::Chain;
use super::filters;
use super::git::{Children, Git, lines};
use super::goal::{Extent, Goal};
use super::index::{self, Listing, blobs};
use super::layer::Increment;
use super::notice::Notice;
use super::outbox::Outbox;
use super::plan::Plan;
use super::render::Parts;
use super::stand_ins;
use super::state::State;
use super::withheld::Judge;
use crate::wire::{Catalog, Delivery, FileId, Layer, Pack, Question, Stage};

/// Returns once the server has taken the delivery.
pub type Sender<'a> = &'a (dyn Fn(&Delivery, &Outbox) -> Result<(), Failure> + Sync);

pub struct Packing {
    state: Arc<State>,
    children: Children,
    outbox: Outbox,
    _lock: File,
}

/// The files of a delivery, and the layers that its packs belong to.
#[derive(Clone, Default)]
struct Load {
    files: BTreeMap<String, FileId>,
    layers: Vec<Layer>,
}

impl State {
    pub fn question(&self) -> Question {
        let known = |snapshot| {
            let plan = Plan::new(self, snapshot, u64::MAX);
            (plan.terms(), plan.known_layers().iter().map(Layer::id).collect())
        };
        Question { state: self.id(), known: self.snapshots.iter().map(known).collect() }
    }
}

impl Packing {
    /// Gives `None` while another client packs this project.
    pub fn start(state: Arc<State>, children: Children) -> io::Result<Option<Self>> {
        fs::create_dir_all(&state.directory)?;
        let lock = File::create(state.directory.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let outbox = Outbox(state.directory.join("outbox"));
        Ok(Some(Self { state, children, outbox, _lock: lock }))
    }

    /// Sends the state as it should be.
    pub fn deliver(&self, catalog: &Catalog, send: Sender) -> Result<(), Failure> {
        self.deliver_up_to(catalog.most_bytes, catalog, send).map_err(failure_of)
    }

    /// Sends a single commit in place of a history that could not go. If that cannot either, tells
    /// git in the copy not to wait.
    pub fn fall_back(
        &self,
        cause: &Failure,
        catalog: &Catalog,
        send: Sender,
    ) -> Result<(), Failure> {
        let Err(error) = self.deliver_up_to(0, catalog, send) else {
            self.post(&Notice::FellBack(cause.message.clone()));
            return Ok(());
        };
        let failure = failure_of(error);
        self.post(&Notice::Failed(failure.message.clone()));
        let tell = || {
            let problem = self.outbox.add(&lines([&failure.message]))?;
            let load = Load { files: [("problem".to_owned(), problem)].into(), layers: Vec::new() };
            self.send(&load, Stage::Failed, send)
        };
        // The first failure is the one to report. Git stops waiting by itself in the end.
        tell().ok();
        Err(failure)
    }

    fn deliver_up_to(&self, most_bytes: u64, catalog: &Catalog, send: Sender) -> io::Result<()> {
        let plans = self.state.snapshots.iter().map(|it| Plan::new(&self.state, it, most_bytes));
        let mut plans: Vec<_> = plans.collect();
        let known = plans.iter().flat_map(Plan::known_layers);
        self.outbox
            .keep_only(&known.flat_map(|it| Vec::from_iter(it.files())).collect::<Vec<_>>())?;
        let top = &plans[0];
        let settings = &top.snapshot.settings;
        match top.extent {
            Extent::History if settings.wants_history.is_none() => self.post(&Notice::HistoryGoes),
            Extent::History | Extent::Tip => {}
            _ if settings.wants_history == Some(false) || top.snapshot.is_folder => {}
            _ if catalog.most_bytes == 0 => self.post(&Notice::ServerTakesNone),
            _ if settings.is_partial_clone => self.post(&Notice::PartialClone),
            Extent::Single => {}
        }
        if top.extent == Extent::Single {
            plans.truncate(1);
        }
        plans.retain(|plan| plan.snapshot.directory.is_empty() || plan.extent == Extent::Tip);
        if plans.len() > 1 {
            self.post(&Notice::Submodules);
        }

        // The project's own comes last, so that its outline has all that `git status` needs.
        let mut load = Load::default();
        for (number, plan) in plans.iter().enumerate().rev() {
            self.add_repository(number, plan, catalog, &mut load, send)?;
        }
        load.layers.retain(|layer| !catalog.has(layer));
        self.send(&load, Stage::Whole, send)?;
        self.outbox.keep_only(&[])
    }

    fn add_repository(
        &self,
        number: usize,
        plan: &Plan,
        catalog: &Catalog,
        load: &mut Load,
        send: Sender,
    ) -> io::Result<()> {
        let (snapshot, outbox) = (plan.snapshot, &self.outbox);
        let git = &plan.git(&self.children, catalog)?;
        let committed = index::committed(git, snapshot.commit.as_deref())?;
        let tracked = snapshot.index.over(&committed);
        let (absent, present): (Listing, Listing) =
            tracked.clone().into_iter().partition(|(path, _)| plan.is_absent(path));
        // A partial clone may lack the blobs of the files that are not checked out.
        let judged = if plan.extent == Extent::Single { &present } else { &tracked };
        let judge = &Judge::new(git, plan, judged)?;
        let (names, most) = (&snapshot.settings.filters, self.state.most_file_bytes);
        // The table's old versions are as a checkout writes them, and so decrypted.
        let mut travelling = present.clone();
        travelling.retain(|path, _| !judge.staying.contains(&path[..]));
        let filtered =
            filters::table(git, names, &travelling, most, &plan.directory.join("hashed"))?;
        let is_replaced = |(path, _): &(&[u8], &str)| snapshot.index.staged.contains_key(*path);
        let mut replaced: Vec<_> = blobs(&committed).filter(is_replaced).collect();
        let fixed_goal = match plan.extent {
            Extent::History => None,
            Extent::Tip => Some(Goal::at(snapshot.commit.clone(), snapshot)),
            Extent::Single => {
                replaced.clear();
                let (is_absent, file) =
                    (|path: &_| plan.is_absent(path), plan.directory.join("index"));
                Some(Goal::single(git, snapshot, committed.clone(), judge, is_absent, &file)?)
            }
        };

        let mut chain = plan.chain(git, catalog, outbox, &judge.other_rules())?;
        let staged_withheld = loop {
            let settled = &chain.gather(|layer| &layer.tips) | &chain.gather(|it| &it.left_out);
            let mut goal = match &fixed_goal {
                Some(goal) => goal.clone(),
                None => Goal::history(git, snapshot, &settled)?,
            };
            let increment = Increment::new(plan, git, &chain, &mut goal)?;
            let shallow = &increment.shallow;
            let parts = Parts { plan, goal: &goal, absent: &absent, shallow, filtered: &filtered };
            let mut own = load.clone();
            for (name, content) in parts.render() {
                own.files.insert(format!("{number}/{name}"), outbox.add(&content)?);
            }
            let (travelling, staying): (BTreeSet<_>, BTreeSet<_>) = blobs(&goal.index.staged)
                .map(|(_, id)| id.to_owned())
                .partition(|id| judge.travelling.contains(&**id));
            own.add_packs(
                number,
                outbox.pack(git, &lines(travelling.iter().chain(&filtered.old)))?,
            );

            let outline = match increment.deserves_outline(&tracked) && filtered.pairs.is_empty() {
                true => increment.outline(&goal, &tracked, judge)?,
                false => String::new(),
            };
            let layer = std::thread::scope(|scope| {
                let sending = scope.spawn(|| self.send_outline(git, &outline, own.clone(), send));
                let outline = (&*outline, || sending.join().expect("sending does not panic"));
                let contents = increment.contents(judge, &replaced)?;
                contents.map(|it| increment.pack(it, &goal, judge, outline, outbox)).transpose()
            })?;
            if increment.is_cut() {
                self.post(&Notice::Capped);
            }
            match layer {
                Some(layer) => {
                    chain.0.extend(layer);
                    *load = own;
                    break staying;
                }
                None => chain = Chain::default(),
            }
        };
        filtered.old.iter().for_each(|id| plan.discard(id));
        plan.remember(&chain)?;

        let mut withheld = chain.gather(|layer| &layer.withheld);
        if !staged_withheld.is_empty() {
            let (data, index) = stand_ins::pack(&staged_withheld, snapshot.is_sha256);
            load.add_packs(number, [outbox.add_pack(&data, &index)?]);
            withheld.extend(staged_withheld);
        }
        if !withheld.is_empty() {
            let refs = outbox.add(&stand_ins::replacements(&withheld, snapshot.is_sha256))?;
            load.files.insert(format!("{number}/replacements"), refs);
        }
        load.add_packs(number, chain.0.iter().flat_map(|layer| layer.packs.clone()));
        load.layers.extend(chain.0);
        Ok(())
    }

    fn send_outline(
        &self,
        git: &Git,
        objects: &str,
        mut load: Load,
        send: Sender,
    ) -> io::Result<Option<Pack>> {
        let Some(pack) = self.outbox.pack(git, &lines(objects.lines()))? else { return Ok(None) };
        load.add_packs(0, [pack]);
        load.layers.clear();
        self.send(&load, Stage::Outline, send).map(|()| Some(pack))
    }

    fn send(&self, load: &Load, stage: Stage, send: Sender) -> io::Result<()> {
        // Only the name of a symbolic ref can be one that no file may have.
        let files = load.files.iter().filter_map(|(name, id)| Some((name.parse().ok()?, *id)));
        let pieces = load.files.values().filter_map(|id| Some((*id, self.outbox.pieces(*id)?)));
        let (files, pieces, layers) = (files.collect(), pieces.collect(), load.layers.clone());
        let delivery = Delivery { state: self.state.id(), stage, files, pieces, layers };
        send(&delivery, &self.outbox).map_err(io::Error::other)
    }

    fn post(&self, notice: &Notice) {
        notice.post(&self.state.directory);
    }
}

impl Load {
    fn add_packs(&mut self, number: usize, packs: impl IntoIterator<Item = Pack>) {
        for pack in packs {
            let name = format!("{number}/objects/pack/pack-{}", &pack.data.to_string()[..20]);
            self.files.insert(format!("{name}.pack"), pack.data);
            self.files.insert(format!("{name}.idx"), pack.index);
        }
    }
}

impl Catalog {
    fn has(&self, layer: &Layer) -> bool {
        self.held.contains(&layer.id()) || self.others.contains(layer)
    }
}

fn failure_of(error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| Failure::because("git cannot pack it", &error))
}
