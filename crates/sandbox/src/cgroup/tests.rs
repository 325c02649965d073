//! These run on a plain directory, so they show what is written and not what a kernel makes of it.

use tempfile::TempDir;

use super::*;

const FILES: [(&str, &str); 3] = [
    ("cgroup.controllers", "cpuset cpu io memory pids\n"),
    ("cgroup.procs", "7\n"),
    ("cgroup.subtree_control", ""),
];

/// With its owner, who is never root.
fn delegated() -> (TempDir, u32) {
    let directory = tempfile::tempdir().unwrap();
    let user = Some(rustix::process::geteuid().as_raw()).filter(|id| *id != 0).unwrap_or(4242);
    FILES.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    for name in FILES.map(|(name, _)| name).into_iter().chain(["."]) {
        std::os::unix::fs::chown(directory.path().join(name), Some(user), None).unwrap();
    }
    (directory, user)
}

#[test]
fn only_a_place_in_a_pure_version_2_tree_is_found() {
    let found = |text| locate(text).map(|path| path.display().to_string());
    assert_eq!(found("0::/a.slice/b.service\n").unwrap(), "/sys/fs/cgroup/a.slice/b.service");
    assert_eq!(found("0::/\n").unwrap(), "/sys/fs/cgroup/");
    for text in ["4:memory:/a\n0::/\n", "0::/\n4:memory:/a\n", "0::/../../other\n", ""] {
        assert_eq!(found(text), None, "{text}");
    }
}

#[test]
fn a_cgroup_that_is_not_clearly_delegated_is_left_untouched() {
    let (directory, user) = delegated();
    let refusal = |user| Cgroups::adopt(directory.path(), user, 1).err().unwrap().to_string();
    assert!(refusal(0).contains("runs as root"));
    assert!(refusal(user + 1).contains("does not belong"));
    fs::write(directory.path().join("cgroup.controllers"), "cpuset memory pids\n").unwrap();
    assert!(refusal(user).contains("lacks one of the controllers"));

    assert_eq!(fs::read_dir(&directory).unwrap().count(), FILES.len());
    assert_eq!(fs::read(directory.path().join("cgroup.subtree_control")).unwrap(), b"");
}

#[test]
fn a_sandbox_lies_below_its_own_limits_and_its_users() {
    let (directory, user) = delegated();
    let cgroups = Cgroups::adopt(directory.path(), user, 80_000).unwrap();
    let share =
        Share { processes: 400, memory_bytes: 8000, inotify_instances: 1, inotify_watches: 1 };
    let limits = Limits { processes: 100, memory_bytes: 800, disk_bytes: 1 };

    let first = cgroups.enter(41, "ann", &share, &limits).unwrap();
    cgroups.enter(42, "ann", &share, &limits).unwrap();

    for (file, text) in [
        ("server/cgroup.procs", "7"),
        ("cgroup.subtree_control", "+cpu +memory +pids"),
        ("users/memory.max", "80000"),
        ("users/cgroup.subtree_control", "+cpu +memory +pids"),
        ("users/ann/memory.max", "9000"),
        ("users/ann/pids.max", "516"),
        ("users/ann/cgroup.subtree_control", "+cpu +memory +pids"),
        ("users/ann/0/memory.max", "900"),
        ("users/ann/0/pids.max", "141"),
        ("users/ann/0/memory.oom.group", "1"),
        ("users/ann/0/inside/cgroup.procs", "41"),
        ("users/ann/1/inside/cgroup.procs", "42"),
    ] {
        assert_eq!(fs::read_to_string(directory.path().join(file)).unwrap(), text, "{file}");
    }
    assert!(cgroups.enter(43, "../..", &share, &limits).is_err());

    for (events, cause) in [
        ("max 9\noom 0\noom_kill 0\n", None),
        ("oom 1\noom_kill 3\n", Some(OutOfMemory::Sandbox)),
        ("oom 0\noom_kill 3\n", Some(OutOfMemory::UserOrHost)),
    ] {
        fs::write(first.0.join("memory.events"), events).unwrap();
        assert_eq!(first.out_of_memory(), cause);
    }
}
