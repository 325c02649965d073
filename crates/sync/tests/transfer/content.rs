use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use remote_llm_protocol::files::{Caps, ContentHash};
use remote_llm_storage::DirectoryBackend;
use remote_llm_sync::chunk::{FULL_BYTES, Unpacked};
use remote_llm_sync::content::ContentStore;

use crate::chunk;

fn open(directory: &Path) -> ContentStore {
    ContentStore::open(DirectoryBackend(directory.into()), Caps::default(), 1 << 20).unwrap()
}

fn hash(text: &str) -> ContentHash {
    ContentHash::of(text.as_bytes())
}

/// Those of the texts that the store can really give.
fn served(store: &ContentStore, texts: &[&str]) -> Vec<String> {
    let chunk = store.pack(&texts.iter().map(|text| hash(text)).collect::<Vec<_>>()).unwrap();
    let unpacked = Unpacked::new(&chunk, FULL_BYTES).unwrap();
    let text = |(_, content): (_, &[u8])| String::from_utf8(content.to_vec()).unwrap();
    let mut served: Vec<_> = unpacked.contents().map(text).collect();
    served.sort();
    served
}

fn soon() -> SystemTime {
    SystemTime::now() + Duration::from_secs(60)
}

#[test]
fn a_damaged_pack_is_dropped_and_the_others_are_served() {
    let directory = tempfile::tempdir().unwrap();
    open(directory.path()).add_upload(&chunk(["damaged"])).unwrap();
    let pack = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    let bytes = fs::read(&pack).unwrap();
    fs::write(&pack, &bytes[..bytes.len() - 5]).unwrap();

    let store = open(directory.path());
    store.add_upload(&chunk(["whole"])).unwrap();
    assert_eq!(served(&store, &["damaged", "whole"]), ["whole"]);
    assert_eq!(store.holds([hash("damaged"), hash("whole")]), [false, true]);
}

#[test]
fn collection_spares_what_is_live_or_recent() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path());
    store.add_upload(&chunk(["a", "b", "c"])).unwrap();
    store.add_upload(&chunk(["d"])).unwrap();
    let (all, live) = (["a", "b", "c", "d"], HashSet::from([hash("b")]));

    store.collect(&live, SystemTime::now() - Duration::from_secs(60)).unwrap();
    assert_eq!(served(&store, &all), all);
    store.collect(&live, soon()).unwrap();
    assert_eq!(served(&store, &all), ["b"]);
    assert_eq!(served(&open(directory.path()), &all), ["b"]);
    store.collect(&HashSet::new(), soon()).unwrap();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn the_small_packs_of_many_turns_become_one() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path());
    let texts: Vec<_> = (10..50).map(|number| number.to_string()).collect();
    texts.iter().for_each(|text| store.add_upload(&chunk([text])).unwrap());
    store.collect(&texts.iter().map(|text| hash(text)).collect(), soon()).unwrap();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    assert_eq!(served(&store, &texts.iter().map(|text| &**text).collect::<Vec<_>>()), texts);
}

#[test]
fn uploads_stop_at_the_limit_and_must_be_chunks() {
    let directory = tempfile::tempdir().unwrap();
    let store = ContentStore::open(DirectoryBackend(directory.path().into()), Caps::default(), 100)
        .unwrap();
    assert!(store.add_upload(b"plain").unwrap_err().message.contains("a chunk is refused"));
    store.add_upload(&chunk(["a"])).unwrap();
    let failure = store.add_upload(&chunk(["b"])).unwrap_err();
    assert_eq!(failure.message, "your uploads have reached 100 bytes or 2200000 files");
}
