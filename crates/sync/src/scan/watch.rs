//! Tells a scan which directories it need not look at.
//!
//! inotify queues an event before the call that caused it returns, so reading the queue at the
//! start of a scan misses nothing that came before. Other systems have no such promise, and there
//! every scan looks everywhere.

#[cfg(target_os = "linux")]
pub use linux::Watcher;

#[cfg(not(target_os = "linux"))]
pub enum Watcher {}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn new(_: &std::path::Path) -> Option<Self> {
        None
    }

    pub fn catch_up(self) -> Option<Self> {
        match self {}
    }

    pub fn is_stirred(&self) -> bool {
        match *self {}
    }

    pub fn is_quiet(&self, _: &str) -> bool {
        match *self {}
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::{Path, PathBuf};

    use parking_lot::Mutex;
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    /// ext4, btrfs, XFS, ZFS, F2FS, tmpfs and overlayfs: no other machine writes to these.
    const LOCAL_FILESYSTEMS: [u32; 7] =
        [0xef53, 0x9123_683e, 0x5846_5342, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

    pub struct Watcher {
        root: PathBuf,
        /// The device and inode that `root` led to when the watching began.
        identity: (u64, u64),
        queue: OwnedFd,
        /// The directories in which nothing has happened since a scan looked, with their watches.
        quiet: Mutex<HashMap<String, i32>>,
    }

    impl Watcher {
        pub fn new(root: &Path) -> Option<Self> {
            let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
            Some(Self {
                root: root.to_owned(),
                identity: identify(root)?,
                queue,
                quiet: Mutex::default(),
            })
        }

        /// Takes in what has happened. It starts afresh if it may have missed something, or if a
        /// directory has moved, as the watches below it then stand for other paths.
        pub fn catch_up(mut self) -> Option<Self> {
            // No watch hears of it when a directory above the root is moved and replaced.
            if identify(&self.root) != Some(self.identity) {
                return Self::new(&self.root);
            }
            let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            let mut stirred = Vec::new();
            loop {
                let lost = ReadFlags::QUEUE_OVERFLOW | ReadFlags::MOVE_SELF | ReadFlags::UNMOUNT;
                match reader.next() {
                    Ok(event) if !event.events().intersects(lost) => stirred.push(event.wd()),
                    Err(rustix::io::Errno::AGAIN) => break,
                    _ => return Self::new(&self.root),
                }
            }
            stirred.sort_unstable();
            self.quiet.get_mut().retain(|_, watch| stirred.binary_search(watch).is_err());
            Some(self)
        }

        pub fn is_stirred(&self) -> bool {
            rustix::io::ioctl_fionread(&self.queue) != Ok(0)
        }

        /// If the answer is no, the caller must look, and the directory is watched from now on.
        pub fn is_quiet(&self, directory: &str) -> bool {
            if self.quiet.lock().contains_key(directory) {
                return true;
            }
            let path = self.root.join(directory);
            let local = rustix::fs::statfs(&path)
                .is_ok_and(|filesystem| LOCAL_FILESYSTEMS.contains(&(filesystem.f_type as u32)));
            let reads = WatchFlags::ACCESS | WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
            let flags = WatchFlags::ALL_EVENTS.difference(reads) | WatchFlags::DONT_FOLLOW;
            if local && let Ok(watch) = inotify::add_watch(&self.queue, &path, flags) {
                self.quiet.lock().insert(directory.to_owned(), watch);
            }
            false
        }
    }

    fn identify(root: &Path) -> Option<(u64, u64)> {
        root.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }
}
