//! Memory in namespaces that commands have made for themselves, as Codex's own sandbox does.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};

use super::census::Census;
use crate::disk::used_bytes;

#[derive(Default)]
pub struct Nested {
    /// In the memory filesystems that commands have mounted.
    pub bytes: u64,
    /// There is one that is covered or does not tell its size, or an IPC namespace.
    pub has_blind_spot: bool,
}

/// What the init itself has, which is counted elsewhere.
pub struct Own {
    devices: HashSet<u64>,
    mounts: PathBuf,
    ipc: PathBuf,
}

#[derive(Debug, PartialEq)]
struct Mount {
    device: u64,
    /// Without its first slash.
    place: PathBuf,
    is_in_memory: bool,
}

impl Own {
    pub fn read() -> io::Result<Self> {
        let devices = mounts_of("/proc/self".as_ref()).iter().map(|it| it.device).collect();
        let [mounts, ipc] = ["/proc/self/ns/mnt", "/proc/self/ns/ipc"].map(fs::read_link);
        Ok(Self { devices, mounts: mounts?, ipc: ipc? })
    }

    pub fn nested(&self, census: &Census) -> Nested {
        let (mut namespaces, mut has_own_ipc) = (HashSet::new(), false);
        let mut sizes: HashMap<u64, Option<u64>> = HashMap::new();
        for process in census.directories() {
            let namespace = |kind| fs::read_link(process.join("ns").join(kind)).ok();
            has_own_ipc |= namespace("ipc").is_some_and(|ipc| ipc != self.ipc);
            let mounts = namespace("mnt");
            if mounts.as_ref() == Some(&self.mounts) {
                continue;
            }
            // What was unmounted lives on for as long as something in it is open.
            let open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
            let mut places: Vec<_> =
                open.map(|it| it.path()).chain([process.join("cwd")]).collect();
            if mounts.is_none_or(|mounts| namespaces.insert(mounts)) {
                for mount in mounts_of(process) {
                    if mount.is_in_memory && !self.devices.contains(&mount.device) {
                        sizes.entry(mount.device).or_default();
                        places.push(process.join("root").join(mount.place));
                    }
                }
            }
            let measured = places.iter().filter_map(|place| measure(place));
            let foreign = measured.filter(|(device, _)| !self.devices.contains(device));
            sizes.extend(foreign.map(|(device, bytes)| (device, Some(bytes))));
        }
        Nested {
            bytes: sizes.values().flatten().sum(),
            has_blind_spot: has_own_ipc || sizes.values().any(Option::is_none),
        }
    }
}

/// The device and the use of the tmpfs that holds `path`, if it keeps count.
fn measure(path: &Path) -> Option<(u64, u64)> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let is_tmpfs = rustix::fs::fstatfs(&file).ok()?.f_type == libc::TMPFS_MAGIC;
    let counts = rustix::fs::fstatvfs(&file).ok().filter(|it| is_tmpfs && it.f_blocks > 0)?;
    Some((rustix::fs::fstat(&file).ok()?.st_dev, used_bytes(&counts)))
}

fn mounts_of(process: &Path) -> Vec<Mount> {
    let text = fs::read(process.join("mountinfo")).unwrap_or_default();
    text.split(|byte| *byte == b'\n').filter_map(parse_mount).collect()
}

fn parse_mount(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|byte| *byte == b' ');
    let (major, minor) = str::from_utf8(fields.nth(2)?).ok()?.split_once(':')?;
    let device = rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?);
    let mut pieces = fields.nth(1)?.get(1..)?.split(|byte| *byte == b'\\');
    let mut place = pieces.next()?.to_vec();
    for piece in pieces {
        let (octal, rest) = piece.split_at_checked(3)?;
        place.push(u8::from_str_radix(str::from_utf8(octal).ok()?, 8).ok()?);
        place.extend(rest);
    }
    let kind = fields.skip_while(|field| *field != b"-").nth(1)?;
    let is_in_memory = kind == b"tmpfs" || kind == b"ramfs";
    Some(Mount { device, place: OsString::from_vec(place).into(), is_in_memory })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_read_whatever_its_name() {
        let mount = parse_mount(br"69 68 0:56 / /tmp/a\040b rw shared:1 - tmpfs none rw").unwrap();
        let device = rustix::fs::makedev(0, 56);
        assert_eq!(mount, Mount { device, place: "tmp/a b".into(), is_in_memory: true });
        assert!(!parse_mount(b"1 0 8:1 / / rw - ext4 tmpfs rw").unwrap().is_in_memory);
    }
}
