//! Decides which sandbox must stop, from what each one holds.

use remote_llm_protocol::Failure;
use remote_llm_protocol::figures::binary_bytes;

use crate::control::Usage;
use crate::{Limits, Share};

/// Several times what an agent takes.
pub const SPARE_MEMORY_BYTES: u64 = 1 << 30;
const SPARE_THREADS: u64 = 256;

/// Of one user's sandboxes, the one that holds most of what the user has too much of.
pub fn over_share(usages: &[Usage], share: &Share) -> Option<(usize, Failure)> {
    let over = |held: fn(&Usage) -> u64, most: u64, limit: String, setting: &str| {
        let (index, _) = usages.iter().enumerate().max_by_key(|(_, usage)| held(usage))?;
        (usages.iter().map(held).sum::<u64>() > most).then(|| {
            let message = format!(
                "your sessions together crossed their limit of {limit}, so the programs of the \
                 one with the most were stopped"
            );
            let hint = format!("run less at once, or ask the operator to raise {setting}");
            (index, Failure::other(message).hint(hint))
        })
    };
    let Share { processes, memory_bytes, inotify_instances: instances, inotify_watches: watches } =
        *share;
    let memory = || format!("{} of memory", binary_bytes(memory_bytes));
    over(|it| it.memory_bytes, memory_bytes, memory(), "USER_MEMORY")
        .or_else(|| {
            let limit = format!("{processes} processes and threads");
            over(|it| it.threads, processes, limit, "USER_PROCESSES")
        })
        .or_else(|| {
            let limit = format!("{instances} inotify instances");
            over(|it| it.inotify_instances, instances, limit, "USER_INOTIFY_INSTANCES")
        })
        .or_else(|| {
            let limit = format!("{watches} inotify watches");
            over(|it| it.inotify_watches, watches, limit, "USER_INOTIFY_WATCHES")
        })
}

/// `usages` are of one user's sandboxes.
pub fn has_room_to_spare(usages: &[Usage], share: &Share, limits: &Limits) -> bool {
    let fits = |held: fn(&Usage) -> u64, spare: u64, of_one: u64, of_all: u64| {
        usages.iter().map(held).max().unwrap_or_default() + spare <= of_one
            && usages.iter().map(held).sum::<u64>() + spare <= of_all
    };
    fits(|it| it.memory_bytes, SPARE_MEMORY_BYTES, limits.memory_bytes, share.memory_bytes)
        && fits(|it| it.threads, SPARE_THREADS, limits.processes, share.processes)
}

/// The largest sandbox of the user who has the most memory.
pub fn largest(usages: &[(&str, Usage)]) -> Option<usize> {
    let of_user = |user: &str| -> u64 {
        usages.iter().filter(|(name, _)| *name == user).map(|(_, it)| it.memory_bytes).sum()
    };
    (0..usages.len()).max_by_key(|at| (of_user(usages[*at].0), usages[*at].1.memory_bytes))
}

pub fn host_out_of_memory() -> Failure {
    Failure::other("the server was running out of memory, so this session's programs were stopped")
        .hint("run less at once, or ask the operator for more memory")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory(memory_bytes: u64) -> Usage {
        Usage { memory_bytes, ..Usage::default() }
    }

    #[test]
    fn the_sandbox_with_most_of_what_is_short_is_stopped() {
        let share =
            Share { processes: 10, memory_bytes: 100, inotify_instances: 4, inotify_watches: 8 };
        let judge = |usages: &[Usage]| {
            let (index, failure) = over_share(usages, &share)?;
            Some(format!("{index} {}", failure.hint?.rsplit(' ').next()?))
        };
        assert_eq!(judge(&[memory(40), memory(60)]), None);
        assert_eq!(judge(&[memory(40), memory(60), memory(1)]).unwrap(), "1 USER_MEMORY");
        let threads = |threads, bytes| Usage { threads, ..memory(bytes) };
        assert_eq!(judge(&[threads(8, 1), threads(3, 90)]).unwrap(), "0 USER_PROCESSES");
        let watches = |inotify_watches| Usage { inotify_watches, ..Usage::default() };
        assert_eq!(judge(&[watches(3), watches(4), watches(2)]).unwrap(), "1 USER_INOTIFY_WATCHES");
    }

    #[test]
    fn there_is_no_room_to_spare_near_a_sessions_limit_or_the_users() {
        let limits = Limits::default();
        let share = Share { memory_bytes: 12 << 30, ..Share::usual(&limits) };
        for (gibibytes, has_room) in
            [(&[][..], true), (&[7, 4], true), (&[8], false), (&[6, 6], false)]
        {
            let usages = Vec::from_iter(gibibytes.iter().map(|it| memory(it << 30)));
            assert_eq!(has_room_to_spare(&usages, &share, &limits), has_room, "{gibibytes:?}");
        }
    }

    #[test]
    fn a_full_host_takes_from_the_user_who_has_most() {
        let usages = [("ann", memory(30)), ("bob", memory(50)), ("ann", memory(40))];
        assert_eq!(largest(&usages), Some(2));
        assert_eq!(largest(&[]), None);
    }
}
