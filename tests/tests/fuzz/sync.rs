use std::path::{Component, Path};

use remote_llm_protocol::files::{Caps, ContentHash, Edit, Entry};
use remote_llm_sync::chunk::{Packer, USUAL_LEVEL, Unpacked};
use remote_llm_sync::stored;
use remote_llm_sync::tree::{Tree, pages, read_page};
use remote_llm_tests::fuzz;

const MOST_BYTES: usize = 1 << 16;

#[test]
fn fuzzed_chunks_give_true_hashes_within_their_cap() {
    fuzz(&[chunk()], 5000, unpacks);
}

#[test]
fn fuzzed_archives_give_true_hashes_within_their_cap() {
    fuzz(&[zstd::decode_all(&chunk()[..]).unwrap()], 5000, |archive| {
        // Damage to a header would otherwise never get past its checksum.
        let mut archive = archive.to_vec();
        for header in archive.chunks_exact_mut(512).filter(|block| block[0] == b'-') {
            header[148..156].fill(b' ');
            let sum: u32 = header.iter().copied().map(u32::from).sum();
            header[148..156].copy_from_slice(format!("{sum:07o}\0").as_bytes());
        }
        unpacks(&zstd::bulk::compress(&archive, USUAL_LEVEL).unwrap())
    });
}

#[test]
fn fuzzed_pages_give_only_trees_that_stay_inside() {
    let edits = edits();
    let header = stored::encode(&()).len();
    let bodies: Vec<_> = pages(&edits).map(|(_, page)| page[header..].to_vec()).collect();
    fuzz(&bodies, 10_000, |body| {
        // A record around the damaged body, with a checksum that fits.
        let mut page = stored::encode(&());
        page[12..].copy_from_slice(&(body.len() as u32).to_le_bytes());
        page.extend(body);
        let checksum = ContentHash::of(&page[8..]);
        page[..8].copy_from_slice(&checksum.as_bytes()[..8]);
        read_page(&page).is_ok_and(|edits| makes_a_sound_tree(&edits))
    });
}

#[test]
fn fuzzed_edits_give_only_trees_that_stay_inside() {
    fuzz(&[serde_json::to_vec(&edits()).unwrap()], 5000, |text| {
        serde_json::from_slice::<Vec<Edit>>(text).is_ok_and(|edits| makes_a_sound_tree(&edits))
    });
}

pub fn chunk() -> Vec<u8> {
    let mut packer = Packer::default();
    [&b"text\n"[..], b"", &[7; 600]].into_iter().for_each(|content| packer.add(content));
    packer.finish(USUAL_LEVEL)
}

pub fn edits() -> Vec<Edit> {
    let file = Some(Entry::file(b"text\n", false));
    let link = |target: &str| Some(Entry::Symlink { target: target.to_owned() });
    let entries = [
        ("a", file.clone()),
        ("a.b/,git/c", file.clone()),
        ("b/,./d", file),
        ("b/link", link("../a")),
        ("gone", None),
        ("top", link("b/link")),
    ];
    entries.map(|(path, entry)| Edit { path: path.parse().unwrap(), entry }).into()
}

fn unpacks(chunk: &[u8]) -> bool {
    let Ok(unpacked) = Unpacked::new(chunk, MOST_BYTES) else { return false };
    assert!(unpacked.contents().all(|(hash, content)| hash == ContentHash::of(content)));
    assert!(unpacked.contents().map(|(_, content)| content.len()).sum::<usize>() <= MOST_BYTES);
    true
}

/// Whether the edits are taken. What is taken is checked again, by the standard library's paths.
fn makes_a_sound_tree(edits: &[Edit]) -> bool {
    let mut tree = Tree::default();
    if tree.apply_checked(edits, Caps::default().together()).is_err() {
        return false;
    }
    for (path, entry) in tree.entries() {
        let path = Path::new(path.as_str());
        let mut parents = path.ancestors().skip(1);
        assert!(parents.all(|parent| tree.get(parent.to_str().unwrap()).is_none()), "{path:?}");
        assert!(path.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
        let reached = match entry {
            Entry::Symlink { target } => path.with_file_name("").join(target),
            Entry::File { .. } | Entry::Directory => path.to_owned(),
        };
        let depth = reached.components().try_fold(0u32, |depth, part| match part {
            Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::ParentDir => depth.checked_sub(1),
            _ => None,
        });
        assert!(depth.is_some(), "{path:?} reaches {reached:?}");
    }
    true
}
