use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

/// An empty file still takes an inode, of which a filesystem has only so many.
const LEAST_ENTRY_BYTES: u64 = 1024;

/// The bytes that a tree takes on its disk, leaving out what cannot be read. Follows no links.
pub fn disk_use(root: &Path) -> io::Result<u64> {
    root.symlink_metadata()?;
    Ok(measure(root, |_| 0))
}

/// `unreadable` says what to count for a path that cannot be looked into.
pub fn measure(root: &Path, mut unreadable: impl FnMut(&Path) -> u64) -> u64 {
    let mut total = 0u64;
    for entry in WalkDir::new(root).follow_root_links(false) {
        let bytes = match entry.and_then(|entry| entry.metadata()) {
            Ok(file) => {
                // Each name of a file takes its part, so that no list of inodes has to be kept.
                let names = if file.is_file() { file.nlink().max(1) } else { 1 };
                (file.blocks() * 512).div_ceil(names).max(LEAST_ENTRY_BYTES)
            }
            Err(error) if error.io_error().is_some_and(vanished) => 0,
            Err(error) => unreadable(error.path().unwrap_or(root)),
        };
        total = total.saturating_add(bytes);
    }
    total
}

/// What a whole filesystem holds, by its own count.
pub fn used_bytes(counts: &rustix::fs::StatVfs) -> u64 {
    let entries = counts.f_files.saturating_sub(counts.f_ffree);
    counts.f_blocks.saturating_sub(counts.f_bfree) * counts.f_frsize + entries * LEAST_ENTRY_BYTES
}

fn vanished(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_counts_once_however_it_is_linked() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        fs::write(root.join("a"), vec![1; 1 << 20]).unwrap();
        fs::hard_link(root.join("a"), root.join("b")).unwrap();
        std::os::unix::fs::symlink("/usr", root.join("c")).unwrap();
        assert_eq!(disk_use(root).unwrap() >> 20, 1);
    }
}
