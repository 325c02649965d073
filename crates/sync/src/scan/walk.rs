//! Finds the paths that may travel, with their stamps, in parallel. It reads no content.

use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use rayon::prelude::*;
use remote_llm_protocol::files::{Entry, IgnoreRules, RelativePath, SkipReason};

use super::allowance::Allowance;
use super::found::{Candidate, Found};
use super::listing::{Child, Listing, Node, Terms, below};
use super::repository::Repository;
use super::rules::{Rules, Verdict};
use super::stamp::Stamp;
use super::watch::Watcher;
use super::{GIT_EFFORT, OPEN_EFFORT, dependencies, secrets};
use crate::folder::{Folder, is_absent};

pub struct Walk<'a> {
    /// Where git is run. `None` in a copy.
    pub project: Option<&'a Path>,
    /// From `.remotellmignore`.
    pub own_rules: &'a Rules,
    /// In a copy, the project's rules that its files do not show.
    pub sent_rules: &'a IgnoreRules,
    pub allowance: &'a Allowance,
    pub hidden: Option<&'a RelativePath>,
    pub watcher: Option<&'a Watcher>,
    pub started: SystemTime,
    pub effort: &'a AtomicU64,
}

/// What holds in a directory because of those above it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub repository: Option<&'a Repository>,
    /// The tracked paths below it, in order.
    pub tracked: &'a [&'a str],
    pub rules: &'a Rules,
    /// Why what is untracked here does not travel.
    pub barrier: Option<SkipReason>,
    /// The names of the package managers' files in it, where those matter.
    pub manifests: &'a [String],
}

/// A directory that is opened when it is first needed, which under a watcher is seldom.
pub enum Place<'a> {
    Root(&'a Folder),
    Below { parent: &'a Place<'a>, name: &'a str, folder: OnceLock<Result<Folder, io::ErrorKind>> },
}

impl Place<'_> {
    fn folder(&self) -> io::Result<&Folder> {
        match self {
            Self::Root(folder) => Ok(folder),
            Self::Below { parent, name, folder } => {
                let open = || parent.folder()?.0.open_dir_nofollow(name).map(Folder);
                let folder = folder.get_or_init(|| open().map_err(|error| error.kind()));
                folder.as_ref().map_err(|kind| (*kind).into())
            }
        }
    }
}

impl Walk<'_> {
    pub fn directory<'c>(
        &self,
        place: &Place,
        path: &str,
        listing: &'c mut Listing,
        context: Context,
    ) -> io::Result<Found<'c>> {
        let quiet = self.watcher.is_some_and(|watcher| watcher.is_quiet(path));
        let quiet = quiet && listing.is_settled();
        // A watcher takes this directory as seen from now on, so what is not looked at here must
        // be forgotten.
        self.refresh(place, path, listing, context, quiet)
            .inspect_err(|_| *listing = Listing::default())?;
        let Listing {
            children, misnamed, repository, ignore_file, judged_by, is_cut, has_git, ..
        } = listing;

        let repository = repository.as_deref();
        let tracked = repository.map(Repository::tracked);
        let sent = self.sent_rules.repositories.get(path);
        let outer = repository.map(|it| &it.outer_rules).or(sent);
        let outer = outer.map(|rules| Rules::of_repository(path, rules));
        let mut context = Context {
            repository: repository.or(context.repository),
            tracked: tracked.as_deref().unwrap_or(context.tracked),
            rules: outer.as_ref().unwrap_or(context.rules),
            barrier: context.barrier.filter(|_| outer.is_none()),
            manifests: &package_manifests(children),
        };
        let text = match &*ignore_file {
            Some(file) => file.text.as_ref(),
            None => self.sent_rules.ignored_files.get(path),
        };
        let rules = text.map(|text| context.rules.with(path, "", text));
        context.rules = rules.as_ref().unwrap_or(context.rules);
        if context.rules.are_too_long() || text.is_none() && ignore_file.is_some() {
            context.barrier = context.barrier.or(Some(SkipReason::TooManyRules));
        }
        let digests = Some([context.rules.digest(), self.own_rules.digest()]);
        if std::mem::replace(judged_by, digests) != digests {
            for child in children.iter_mut() {
                (child.git_verdict, child.own_verdict) = (None, None);
            }
        }

        let mut found = Found::default();
        let is_marker = |child: &Child| dependencies::MARKERS.contains(&child.path.name());
        if context.tracked.is_empty() && !path.is_empty() && children.iter().any(is_marker) {
            let let_go = self.own_rules.judge(path, true) == Verdict::Include;
            if !let_go && !self.own_rules.includes_below(path) {
                found.skip(format!("{path}/"), context.barrier.unwrap_or(SkipReason::Dependencies));
                children.iter_mut().for_each(Child::forget_content);
                return Ok(found);
            }
            context.barrier = context.barrier.or((!let_go).then_some(SkipReason::Dependencies));
        }
        for path in misnamed.iter() {
            let ignored = context.rules.judge(path, false) == Verdict::Ignore;
            let reason = if ignored { SkipReason::Ignored } else { SkipReason::Name };
            found.skip(path.clone(), context.barrier.unwrap_or(reason));
        }

        if *is_cut {
            found
                .skip(format!("{path}/*").trim_start_matches('/').into(), SkipReason::TooManyNames);
        }
        if self.project.is_some() {
            let outer = repository.map(|it| (path.to_owned(), it.outer_rules.clone()));
            found.rules.repositories.extend(outer);
            let text = text.filter(|_| self.ignores_its_own_rules(children, context));
            found.rules.ignored_files.extend(text.map(|text| (path.to_owned(), text.clone())));
        }
        // What is ignored in a copy does not come back, and neither does the directory around it.
        let is_bare = children.is_empty() && misnamed.is_empty() && !*has_git && !*is_cut;
        let may_travel_empty = context.barrier.is_none() && (is_bare || self.project.is_some());

        // Each subdirectory is a task of its own, and files are tasks in runs.
        let runs =
            children.chunk_by_mut(|left, right| !left.is_directory() && !right.is_directory());
        let tasks: Vec<_> = runs.flat_map(|run| run.chunks_mut(256)).collect();
        let visit = |task: &'c mut [Child]| self.children(place, task, context, quiet);
        let parts: Vec<Found> = tasks.into_par_iter().map(visit).collect();
        parts.into_iter().for_each(|part| found.append(part));
        if let Some((root, repository)) = self.project.zip(repository) {
            found.skip_encrypted(root, path, &repository.checkout.encrypting_filters)?;
        }
        if may_travel_empty && found.is_empty() {
            found.empty_directories.extend(path.parse::<RelativePath>());
        }
        Ok(found)
    }

    fn refresh(
        &self,
        place: &Place,
        path: &str,
        listing: &mut Listing,
        context: Context,
        quiet: bool,
    ) -> io::Result<()> {
        // A project's allowance has no end, so no name there needs looking up.
        let tracked = if self.project.is_some() { &[] } else { context.tracked };
        let terms = Terms { started: self.started, allowance: self.allowance, tracked };
        if !quiet && listing.refresh(place.folder()?, path, &terms)? {
            self.effort.fetch_add(OPEN_EFFORT, Ordering::Relaxed);
        }
        if !path.is_empty() {
            let nested = listing.has_git && context.barrier.is_none();
            self.refresh_repository(&mut listing.repository, path, nested)?;
        }
        Ok(())
    }

    pub fn refresh_repository(
        &self,
        repository: &mut Option<Box<Repository>>,
        directory: &str,
        exists: bool,
    ) -> io::Result<()> {
        match self.project.filter(|_| exists) {
            None => *repository = None,
            Some(_) if repository.as_ref().is_some_and(|repository| repository.is_current()) => {}
            Some(root) => {
                self.effort.fetch_add(GIT_EFFORT, Ordering::Relaxed);
                *repository = Repository::read(root, directory, self.started)?.map(Box::new);
            }
        }
        Ok(())
    }

    fn children<'c>(
        &self,
        place: &Place,
        children: &'c mut [Child],
        context: Context,
        quiet: bool,
    ) -> Found<'c> {
        let (mut found, mut run) = (Found::default(), Vec::with_capacity(children.len()));
        let mut rest = context.tracked;
        for child in children {
            // The next tracked path is nearly always this one.
            if rest.first() != Some(&child.path.as_str()) {
                rest = &rest[rest.partition_point(|path| *path < child.path.as_str())..];
            }
            let tracked = rest.first() == Some(&child.path.as_str());
            rest = &rest[usize::from(tracked)..];
            if child.is_directory() {
                // A directory that is tracked itself is a submodule.
                let submodule = tracked && self.project.is_some();
                let context = Context { tracked: below(rest, child.path.as_str()), ..context };
                let context = Context { barrier: self.bar(child, submodule, context), ..context };
                return self.subdirectory(place, child, context);
            }
            let outcome = match self.bar(child, tracked, context) {
                Some(reason) => {
                    child.forget_content();
                    Err((&child.path, reason))
                }
                None => candidate(place, child, tracked, context, quiet),
            };
            match outcome {
                Ok(candidate) => run.extend(candidate),
                Err((path, reason)) => found.skip(path.to_string(), reason),
            }
        }
        found.runs.push(run);
        found
    }

    fn subdirectory<'c>(
        &self,
        parent: &Place,
        child: &'c mut Child,
        context: Context,
    ) -> Found<'c> {
        let Child { path, node: Node::Directory(listing), .. } = child else {
            unreachable!("the caller has looked")
        };
        let closed = context.barrier.filter(|reason| match reason {
            SkipReason::Hidden => true,
            SkipReason::Excluded => self.project.is_some() || context.tracked.is_empty(),
            _ => context.tracked.is_empty() && !self.own_rules.includes_below(path.as_str()),
        });
        let place = Place::Below { parent, name: path.name(), folder: OnceLock::new() };
        let reason = match closed {
            Some(reason) => {
                **listing = Listing::default();
                reason
            }
            None => match self.directory(&place, path.as_str(), listing, context) {
                Ok(found) => return found,
                Err(error) if is_absent(&error) => return Found::default(),
                Err(_) => SkipReason::Unreadable,
            },
        };
        let mut found = Found::default();
        found.skip(format!("{path}/"), reason);
        found
    }

    fn ignores_its_own_rules(&self, children: &mut [Child], context: Context) -> bool {
        children.iter_mut().find(|child| child.path.name() == ".gitignore").is_some_and(|file| {
            let tracked = context.tracked.binary_search(&file.path.as_str()).is_ok();
            self.bar(file, tracked, context) == Some(SkipReason::Ignored)
        })
    }

    /// Why the rules keep a file, or what is untracked in a directory, from travelling.
    fn bar(&self, child: &mut Child, tracked: bool, context: Context) -> Option<SkipReason> {
        let is_directory = child.is_directory();
        let Child { path, git_verdict, own_verdict, .. } = child;
        if self.hidden == Some(path) {
            return Some(SkipReason::Hidden);
        }
        let judge = |rules: &Rules| rules.judge(path.as_str(), is_directory);
        match own_verdict.get_or_insert_with(|| judge(self.own_rules)) {
            // A copy's manifest is scanned whole, whatever an agent has done to the rules.
            Verdict::Ignore if !tracked || self.project.is_some() => Some(SkipReason::Excluded),
            Verdict::Include => None,
            _ if tracked => None,
            _ if context.barrier.is_some() => context.barrier,
            _ if *git_verdict.get_or_insert_with(|| judge(context.rules)) == Verdict::Ignore => {
                Some(SkipReason::Ignored)
            }
            _ if !is_directory => {
                secrets::is_secret_file(path.as_str()).then_some(SkipReason::Secret)
            }
            _ if secrets::is_secret_directory(path.as_str()) => Some(SkipReason::Secret),
            _ => dependencies::is_dependency_tree(path.name(), context.manifests, context.tracked)
                .then_some(SkipReason::Dependencies),
        }
    }
}

fn package_manifests(children: &[Child]) -> Vec<String> {
    let mut directories = children.iter().filter(|child| child.is_directory());
    if !directories.any(|child| dependencies::depends_on_neighbours(child.path.name())) {
        return Vec::new();
    }
    let names = children.iter().map(|child| child.path.name());
    names.filter(|name| dependencies::is_package_manifest(name)).map(str::to_owned).collect()
}

/// Gives `None` for a file that has gone since its directory was listed.
fn candidate<'c>(
    place: &Place,
    child: &'c mut Child,
    tracked: bool,
    context: Context,
    quiet: bool,
) -> Result<Option<Candidate<'c>>, (&'c RelativePath, SkipReason)> {
    let Child { path, own_verdict, node: Node::File(known), .. } = child else {
        unreachable!("the caller has looked")
    };
    let found = match known.as_ref().filter(|known| quiet && !known.has_other_names) {
        Some(known) => Ok((known.stamp, matches!(known.entry, Entry::Symlink { .. }))),
        None => match place.folder().and_then(|folder| folder.0.symlink_metadata(path.name())) {
            Ok(it) if it.is_file() || it.is_symlink() => Ok((Stamp::of(&it), it.is_symlink())),
            Ok(_) => Err(Some(SkipReason::Special)),
            Err(error) => Err((!is_absent(&error)).then_some(SkipReason::Unreadable)),
        },
    };
    known.take_if(|known| !found.is_ok_and(|(stamp, _)| stamp == known.stamp));
    let (stamp, is_link) = match found {
        Ok(found) => found,
        Err(reason) => return reason.map_or(Ok(None), |reason| Err((path, reason))),
    };
    let mode = context.repository.and_then(|repository| repository.mode_of(path.as_str()));
    let let_go = *own_verdict == Some(Verdict::Include);
    Ok(Some(Candidate { path, known, stamp, is_link, tracked, let_go, mode }))
}
