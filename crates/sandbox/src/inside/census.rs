//! What the sandbox's processes hold, read from its own `/proc`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::MemfdFlags;

use crate::host::sum;

pub struct Census {
    pub threads: u64,
    processes: Vec<Process>,
}

struct Process {
    directory: PathBuf,
    resident_bytes: u64,
}

impl Census {
    /// Leaves out the init, and processes that exit meanwhile.
    pub fn take() -> io::Result<Self> {
        let mut census = Self { threads: 0, processes: Vec::new() };
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            let pid = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
            if pid.is_none_or(|pid| pid == 1) {
                continue;
            }
            // A program chooses its own name, which need not be UTF-8.
            let Ok(status) = fs::read(entry.path().join("status")) else { continue };
            census.threads += sum(&status, &["Threads"]);
            let resident_bytes = sum(&status, &["RssAnon", "RssShmem", "VmSwap"]) << 10;
            census.processes.push(Process { directory: entry.path(), resident_bytes });
        }
        Ok(census)
    }

    /// Quick, but counts a page once for each process that shares it.
    pub fn memory_at_most(&self) -> u64 {
        self.processes.iter().map(|process| process.resident_bytes).sum()
    }

    /// Slow, since the kernel walks every page. Cached files do not count.
    pub fn memory(&self) -> u64 {
        let share = |process: &Process| match fs::read(process.directory.join("smaps_rollup")) {
            Ok(text) => sum(&text, &["Pss_Anon", "Pss_Shmem", "SwapPss"]) << 10,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => process.resident_bytes,
            Err(_) => 0,
        };
        self.processes.iter().map(share).sum()
    }

    /// Memory that need not be mapped by any process: memory files, and System V segments that
    /// none has attached.
    pub fn unmapped_memory(&self) -> io::Result<u64> {
        let memory_file = rustix::fs::memfd_create("", MemfdFlags::CLOEXEC)?;
        let files = self.deleted_files(fs::File::from(memory_file).metadata()?.dev());
        let segments = system_v("shm", 14, |row| row.get(6) == Some(&"0"));
        Ok(files + segments)
    }

    /// The open inotify instances, and the watches in them.
    pub fn inotify(&self) -> (u64, u64) {
        let (mut instances, mut watches) = (0, 0);
        for process in self.directories() {
            for descriptor in fs::read_dir(process.join("fd")).into_iter().flatten().flatten() {
                if fs::read_link(descriptor.path()).is_ok_and(|it| it == *"anon_inode:inotify") {
                    let text = fs::read(process.join("fdinfo").join(descriptor.file_name()));
                    let lines = text.iter().flat_map(|text| text.split(|byte| *byte == b'\n'));
                    watches += lines.filter(|line| line.starts_with(b"inotify ")).count() as u64;
                    instances += 1;
                }
            }
        }
        (instances, watches)
    }

    /// Each process's, in `/proc`.
    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        self.processes.iter().map(|process| process.directory.as_path())
    }

    /// The bytes of files on `device` that were deleted but are still open.
    pub fn deleted_files(&self, device: u64) -> u64 {
        let files: HashMap<u64, u64> = (self.processes.iter())
            .flat_map(|process| fs::read_dir(process.directory.join("fd")))
            .flatten()
            .flat_map(|descriptor| fs::metadata(descriptor?.path()))
            .filter(|file| file.dev() == device && file.nlink() == 0)
            .map(|file| (file.ino(), file.blocks() * 512))
            .collect();
        files.values().sum()
    }
}

/// System V message queues and semaphores, which the kernel keeps in its own memory.
pub fn message_memory() -> u64 {
    const OVERHEAD_BYTES: u64 = 64;
    let pieces = system_v("msg", 4, |_| true) + system_v("sem", 3, |_| true);
    system_v("msg", 3, |_| true) + pieces * OVERHEAD_BYTES
}

/// The sum of one column of a table in `/proc/sysvipc`, over the rows that `counts` accepts.
fn system_v(table: &str, column: usize, counts: fn(&[&str]) -> bool) -> u64 {
    let text = fs::read_to_string(Path::new("/proc/sysvipc").join(table)).unwrap_or_default();
    let rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| counts(row)).filter_map(|row| row.get(column)?.parse::<u64>().ok()).sum()
}
