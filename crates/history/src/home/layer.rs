//! Packs what a goal reaches and a chain lacks.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::time::SystemTime;

use super::chain::Chain;
use super::cut::{self, Allowance, Cut};
use super::git::{Git, first_word, lines, records};
use super::goal::{Extent, Goal};
use super::index::{Listing, Version};
use super::outbox::Outbox;
use super::plan::Plan;
use super::stand_ins;
use super::withheld::{self, Judge, Placed};
use crate::wire::{Layer, Pack};

/// With fewer commits and files, the whole is there about as soon as an outline would be.
const LEAST_OUTLINED_COMMITS: usize = 500;
const LEAST_OUTLINED_FILES: usize = 5000;
const RULE_FILES: [&str; 3] = [".gitattributes", ".gitignore", ".gitmodules"];

/// The commits of the next layer.
pub struct Increment<'a> {
    plan: &'a Plan<'a>,
    chain: &'a Chain,
    /// It sees the same commits as the copy will.
    git: Git,
    tips: BTreeSet<String>,
    lower: BTreeSet<String>,
    cut: Cut,
    commits: String,
    /// Of the whole chain, with this layer.
    pub shallow: BTreeSet<String>,
}

/// The objects of an increment, and those of them that stay.
pub struct Contents {
    objects: String,
    withheld: BTreeSet<String>,
}

impl<'a> Increment<'a> {
    /// Takes out of the goal the refs that the cap leaves out.
    pub fn new(
        plan: &'a Plan<'a>,
        git: &Git,
        chain: &'a Chain,
        goal: &mut Goal,
    ) -> io::Result<Self> {
        let lower = chain.gather(|layer| &layer.tips);
        let mut shallow = chain.gather(|layer| &layer.shallow);
        goal.leave_out(&(&chain.gather(|layer| &layer.left_out) - &lower));
        let cut = match plan.extent {
            Extent::Single => Cut::default(),
            Extent::Tip => Cut { shallow: goal.tips(), ..Cut::default() },
            Extent::History => {
                shallow.extend(plan.snapshot.shallow.lines().map(str::to_owned));
                let allowance =
                    Allowance { bytes: plan.most_bytes, file_bytes: plan.state.most_file_bytes };
                let needed: Vec<_> = goal.needed.iter().map(String::as_str).collect();
                let (git, tips) = (plan.ending_at(git, &shallow)?, &goal.tips() - &lower);
                cut::find(&git, &tips, &lower, &needed, &allowance)?
            }
        };
        goal.leave_out(&cut.left_out);
        shallow.extend(cut.shallow.iter().cloned());
        let (git, tips) = (plan.ending_at(git, &shallow)?, &goal.tips() - &lower);
        let commits = if tips.is_empty() { String::new() } else { git.walk(&[], &tips, &lower)? };
        Ok(Self { plan, chain, git, tips, lower, cut, commits, shallow })
    }

    pub fn is_cut(&self) -> bool {
        self.plan.extent == Extent::History
            && !(self.cut.shallow.is_empty() && self.cut.left_out.is_empty())
    }

    pub fn deserves_outline(&self, tracked: &Listing) -> bool {
        let commits = self.commits.lines().count();
        self.chain.0.is_empty()
            && commits > 0
            && (commits > LEAST_OUTLINED_COMMITS || tracked.len() > LEAST_OUTLINED_FILES)
    }

    /// The objects that `status`, `log` and the like read: commits, tags and the trees at HEAD.
    ///
    /// A blob that is missing makes git fail, and so wait for the rest. But git would
    /// silently take a link for changed, a file of rules for empty, and a text for one without
    /// carriage returns. So those blobs go too.
    pub fn outline(&self, goal: &Goal, tracked: &Listing, judge: &Judge) -> io::Result<String> {
        let mut objects =
            self.git.walk(&["--objects", "--filter=tree:0"], &self.tips, &self.lower)?;
        let Some(head) = &goal.commit else { return Ok(objects) };
        let trees = ["rev-list", "--objects", "--filter=blob:none", &format!("{head}^{{tree}}")];
        objects.extend(["\n", &self.git.text(&trees, &[])?]);
        let is_rules = |path: &[u8]| RULE_FILES.iter().any(|name| path.ends_with(name.as_bytes()));
        let is_link = |versions: &[Version]| versions.iter().any(Version::is_link);
        let read_silently = tracked.iter().filter(|(path, it)| is_rules(path) || is_link(it));
        let mut paths: BTreeSet<_> = read_silently.map(|(path, _)| path.clone()).collect();
        if !self.plan.snapshot.settings.conversions.is_empty()
            || !self.plan.snapshot.attributes.is_empty()
            || tracked.keys().any(|path| path.ends_with(b".gitattributes"))
        {
            let options = ["-lIFz", "--no-color", "--no-recurse-submodules", "-e", "\r", head];
            let found = self.git.run(&[&["grep"], &options[..]].concat(), &[])?;
            paths.extend(records(&found).filter_map(|it| Some(it.get(head.len() + 1..)?.to_vec())));
        }
        // The staged ones are in the state's own pack.
        let paths = paths.iter().filter(|path| !goal.index.staged.contains_key(*path));
        let blobs = paths.filter_map(|path| tracked.get(path)).flatten();
        for blob in blobs.filter(|blob| judge.travelling.contains(&*blob.id)) {
            objects.extend(["\n", &blob.id]);
        }
        Ok(objects)
    }

    /// `replaced` are HEAD's blobs at the paths that the index changes. Gives `None` if the chain
    /// holds what must now stay, or lacks what must now go.
    pub fn contents(&self, judge: &Judge, replaced: &[Placed]) -> io::Result<Option<Contents>> {
        let (objects, changes) = if self.tips.is_empty() {
            (Ok(String::new()), Ok(Vec::new()))
        } else {
            std::thread::scope(|scope| {
                let changes = scope.spawn(|| withheld::changes(&self.git, &self.commits));
                let objects = self.git.walk(&["--objects"], &self.tips, &self.lower);
                (objects, changes.join().expect("running git does not panic"))
            })
        };
        let (objects, changes) = (objects?, changes?);
        let earlier = self.chain.gather(|layer| &layer.withheld);
        let staying = judge.blobs(&[&withheld::versions(&changes), replaced].concat())?;
        let withheld = &staying - &earlier;
        let listed: HashSet<_> = objects.lines().map(first_word).collect();
        let has_gone = withheld.iter().any(|id| !listed.contains(&**id));
        let must_go = earlier.iter().any(|id| judge.travelling.contains(&**id));
        let is_outdated = !self.chain.0.is_empty() && (has_gone || must_go);
        Ok((!is_outdated).then_some(Contents { objects, withheld }))
    }

    /// `outline` lists objects that are in `outline_pack` already. Gives `None` if nothing is new.
    pub fn pack(
        &self,
        contents: Contents,
        goal: &Goal,
        judge: &Judge,
        (outline, outline_pack): (&str, impl FnOnce() -> io::Result<Option<Pack>>),
        outbox: &Outbox,
    ) -> io::Result<Option<Layer>> {
        let Contents { objects, withheld } = contents;
        let earlier = self.chain.gather(|layer| &layer.withheld);
        let mut omitted: HashSet<_> = outline.lines().map(first_word).collect();
        omitted.extend(withheld.iter().chain(&earlier).map(String::as_str));
        let rest = lines(objects.lines().filter(|line| !omitted.contains(first_word(line))));
        let rest = outbox.pack(&self.git, &rest)?;
        let mut packs: Vec<_> = outline_pack()?.into_iter().chain(rest).collect();
        if packs.is_empty() {
            return Ok(None);
        }
        if !withheld.is_empty() {
            let (data, index) = stand_ins::pack(&withheld, self.plan.snapshot.is_sha256);
            packs.push(outbox.add_pack(&data, &index)?);
        }
        // Git leaves out the trees of parents only, and a single commit has none.
        let tree = goal.commit.as_ref().map(|commit| format!("{commit}^{{tree}}"));
        let tree = self.git.find(tree.as_deref())?.into_values().map(|tree| tree.id);
        Ok(Some(Layer {
            terms: self.plan.terms(),
            most_bytes: self.plan.most_bytes,
            below: self.chain.0.last().map(Layer::id),
            made_at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            packs,
            tips: self.tips.iter().cloned().chain(tree).collect(),
            other_rules: judge.other_rules(),
            withheld,
            shallow: self.cut.shallow.clone(),
            left_out: self.cut.left_out.clone(),
        }))
    }
}
