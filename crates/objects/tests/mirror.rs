use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use remote_llm_objects::{Bucket, Children, Extent, Mirror, Root, Writers};
use remote_llm_protocol::{Failure, FailureKind};
use tempfile::TempDir;

struct Rig {
    objects: TempDir,
    disk: TempDir,
}

impl Rig {
    fn new() -> Self {
        Self { objects: TempDir::new().unwrap(), disk: TempDir::new().unwrap() }
    }

    async fn mirror(&self) -> Result<Mirror, Failure> {
        Mirror::read(Bucket::in_directory(self.objects.path()).unwrap()).await
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn path(&self, path: &str) -> PathBuf {
        self.disk.path().join(path)
    }

    async fn save(&self, mirror: &mut Mirror, extent: Extent) -> Result<(), Failure> {
        let roots = [("a", Writers::Server), ("b", Writers::Sandbox), ("c", Writers::ServerOnce)];
        let roots = roots.map(|(path, writers)| Root::new(path, writers)).into();
        mirror.save("one", self.disk.path(), roots, extent).await
    }

    async fn restored(&self) -> Result<TempDir, Failure> {
        let directory = TempDir::new().unwrap();
        self.mirror().await?.restore(directory.path(), None).await.map(|()| directory)
    }

    fn stored_bytes(&self) -> usize {
        read(self.objects.path()).values().map(|(_, _, content)| content.len()).sum()
    }
}

/// A path's mode, time and content.
type Found = (u32, (i64, i64), Vec<u8>);

fn read(top: &Path) -> BTreeMap<PathBuf, Found> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(directory) = pending.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match fs::read_link(&path) {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) => fs::read(&path).unwrap_or_default(),
            };
            let time = (metadata.mtime(), metadata.mtime_nsec());
            found.insert(path.strip_prefix(top).unwrap().into(), (metadata.mode(), time, content));
            pending.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

#[tokio::test]
async fn any_history_of_changes_comes_back_as_it_was_last_saved() {
    let (rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut mirror = rig.mirror().await.unwrap();
    for round in 0..60 {
        for _ in 0..4 {
            let names = (0..random.usize(1..3)).map(|_| random.choice(["x", "y", "x.z"]).unwrap());
            let names = Vec::from_iter(names).join("/");
            let path = rig.path(&format!("{}/{names}", random.choice(["a", "b"]).unwrap()));
            if path.ancestors().any(Path::is_symlink) {
                path.ancestors()
                    .filter(|it| it.is_symlink())
                    .for_each(|it| _ = fs::remove_file(it));
            }
            _ = fs::create_dir_all(path.parent().unwrap());
            // Many of these fail, on a path that holds another kind.
            _ = match random.u8(..6) {
                0 => fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)),
                1 => symlink("nowhere", &path),
                2 => fs::create_dir(&path),
                3 => fs::write(&path, noise(round, 8)),
                _ => {
                    let more = noise(round, random.usize(..200_000));
                    fs::write(&path, [fs::read(&path).unwrap_or_default(), more].concat())
                }
            };
        }
        let extents = [Extent::Part, Extent::Part, Extent::Part, Extent::Whole, Extent::Purged];
        rig.save(&mut mirror, random.choice(extents).unwrap()).await.unwrap();
        let restored = rig.restored().await.unwrap();
        assert!(read(restored.path()) == read(rig.disk.path()), "in round {round}");
        if random.u8(..5) == 0 {
            mirror = rig.mirror().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_writer_that_was_taken_over_adds_and_deletes_nothing() {
    for extent in [Extent::Part, Extent::Purged] {
        let rig = Rig::new();
        let mut first = rig.mirror().await.unwrap();
        rig.write("a/file", "saved");
        rig.save(&mut first, Extent::Part).await.unwrap();
        rig.mirror().await.unwrap().take_over("two").await.unwrap();

        rig.write("a/file", "too late");
        for _ in 0..2 {
            let failure = rig.save(&mut first, extent).await.unwrap_err();
            assert_eq!(failure.kind, FailureKind::Conflict);
        }
        assert_eq!(
            fs::read(rig.restored().await.unwrap().path().join("a/file")).unwrap(),
            b"saved"
        );
    }
}

#[tokio::test]
async fn a_late_commit_under_a_number_that_was_freed_is_not_read_and_deletes_nothing() {
    for extent in [Extent::Part, Extent::Purged] {
        let rig = Rig::new();
        let mut first = rig.mirror().await.unwrap();
        rig.write("a/file", "old");
        rig.save(&mut first, Extent::Part).await.unwrap();
        let mut second = rig.mirror().await.unwrap();
        second.take_over("two").await.unwrap();
        rig.write("a/file", "the successor's");
        rig.save(&mut second, Extent::Whole).await.unwrap();

        rig.write("a/file", "too late");
        _ = rig.save(&mut first, extent).await;
        let restored = rig.restored().await.unwrap();
        assert_eq!(fs::read(restored.path().join("a/file")).unwrap(), b"the successor's");
    }
}

#[tokio::test]
async fn only_what_is_new_is_sent_and_what_is_deleted_leaves_every_object() {
    let rig = Rig::new();
    let mut mirror = rig.mirror().await.unwrap();
    rig.write("a/log", noise(1, 2_000_000));
    rig.write("a/gone/file", noise(2, 500_000));
    rig.write("c/pack", noise(3, 3_000_000));
    fs::hard_link(rig.path("c/pack"), rig.path("c/link")).unwrap();
    rig.save(&mut mirror, Extent::Part).await.unwrap();
    rig.write("a/log", [b"shifted".to_vec(), noise(1, 2_000_000), b"longer".to_vec()].concat());
    rig.save(&mut mirror, Extent::Part).await.unwrap();
    assert!((5_500_000..5_800_000).contains(&rig.stored_bytes()), "{}", rig.stored_bytes());
    let restored = rig.restored().await.unwrap();
    assert_eq!(restored.path().join("c/link").metadata().unwrap().nlink(), 2);

    fs::remove_dir_all(rig.path("a/gone")).unwrap();
    rig.save(&mut mirror, Extent::Part).await.unwrap();
    assert_eq!(rig.mirror().await.unwrap().removed_directories(), ["a/gone"]);
    rig.save(&mut mirror, Extent::Purged).await.unwrap();
    assert!((5_000_000..5_020_000).contains(&rig.stored_bytes()), "{}", rig.stored_bytes());
}

#[tokio::test]
async fn no_link_leads_a_save_out_of_its_roots() {
    let rig = Rig::new();
    rig.write("private/chats/key", "secret");
    rig.write("home/spared", "first");
    symlink(rig.path("private"), rig.path("home/.agent")).unwrap();
    let mut mirror = rig.mirror().await.unwrap();
    let roots = ["home/spared", "home/.agent/chats"].map(|it| Root::new(it, Writers::Sandbox));
    mirror.save("one", rig.disk.path(), roots.into(), Extent::Part).await.unwrap();
    fs::remove_file(rig.path("home/spared")).unwrap();
    let home = Root::new("home", Writers::Sandbox).with(Children::Except(&["spared"]));
    mirror.save("one", rig.disk.path(), vec![home], Extent::Part).await.unwrap();

    let paths = Vec::from_iter(read(rig.restored().await.unwrap().path()).into_keys());
    assert_eq!(paths, ["home", "home/.agent", "home/spared"].map(PathBuf::from));
}

#[tokio::test]
async fn a_damaged_or_missing_object_is_an_error_and_never_other_content() {
    let rig = Rig::new();
    let mut mirror = rig.mirror().await.unwrap();
    for round in 0..3 {
        rig.write(&format!("a/{round}"), noise(round, 1000));
        rig.save(&mut mirror, Extent::Part).await.unwrap();
    }
    let objects = read(rig.objects.path()).into_iter().filter(|(_, it)| !it.2.is_empty());
    for (name, (_, _, content)) in objects {
        let (path, mut damaged) = (rig.objects.path().join(&name), content.clone());
        *damaged.last_mut().unwrap() ^= 1;
        fs::write(&path, damaged).unwrap();
        assert!(rig.restored().await.unwrap_err().message.contains("damaged"), "{name:?}");
        fs::remove_file(&path).unwrap();
        assert!(name.ends_with("0000000000000003") || rig.restored().await.is_err(), "{name:?}");
        fs::write(&path, content).unwrap();
    }
}
