use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// A folder with files, and a patch whose paths start with `~/` for that folder.
fn patched(files: &[(&str, &[u8])], body: &str) -> (tempfile::TempDir, Result<(), Failure>) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let result = apply(folder.path(), body);
    (folder, result)
}

fn apply(folder: &Path, body: &str) -> Result<(), Failure> {
    let body = body.replace("~/", &format!("{}/", folder.display()));
    format!("*** Begin Patch\n{body}\n*** End Patch\n").parse::<Patch>()?.run(false).map(drop)
}

#[test]
fn hunks_change_only_their_lines() {
    let cases: [(_, &[u8], _, &[u8]); _] = [
        ("no @@", b"a\nb\nc\n", " a\n-b\n+B", b"a\nB\nc\n"),
        ("two hunks", b"a\nx\nb\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", b"a\n1\nb\n2\n"),
        ("an anchor", b"f\n x\ng\n x\n", "@@ g\n- x\n+ y", b"f\n x\ng\n y\n"),
        ("two anchors", b"A\n f\n x\nB\n f\n x\n", "@@ B\n@@ f\n- x", b"A\n f\n x\nB\n f\n"),
        ("an anchor again", b"f\na\nb\n", "@@ f\n-a\n+A\n@@ f\n-b\n+B", b"f\nA\nB\n"),
        ("the anchor as context", b"f\na\n", "@@ f\n f\n-a\n+A", b"f\nA\n"),
        ("added after an anchor", b"f\ng\n", "@@ f\n+a", b"f\na\ng\n"),
        ("added at the end", b"a\n", "@@\n+b", b"a\nb\n"),
        ("the end of the file", b"x\ny\nx\n", "-x\n+z\n*** End of File", b"x\ny\nz\n"),
        ("an empty file", b"", "+a", b"a\n"),
        ("an empty line", b"a\n\nb\n", " a\n\n-b\n+B\n", b"a\n\nB\n"),
        ("other white space", b"\ta \nb\n", "     a\n-b\n+B", b"\ta \nB\n"),
        ("the exact place", b" a\na\n", "-a\n+A", b" a\nA\n"),
        (
            "CRLF and BOM",
            b"\xef\xbb\xbfa\r\nb\r\n",
            "+0\n a\n-b\n+B",
            b"\xef\xbb\xbf0\r\na\r\nB\r\n",
        ),
        ("CRLF in the patch", b"a\nb\n", " a\r\n-b\r\n+B\r", b"a\nB\n"),
        ("Latin-1", b"caf\xe9\nb\n", " caf\u{e9}\n-b\n+\u{fc}", b"caf\xe9\n\xfc\n"),
        ("no last break", b"a\nb", "-b\n+B", b"a\nB"),
        ("added after no last break", b"a\r\nb", " b\n+c", b"a\r\nb\r\nc"),
        ("markers as text", b"a\n", " a\n+*** End Patch\n+@@", b"a\n*** End Patch\n@@\n"),
    ];
    for (name, old, hunks, new) in cases {
        let (folder, result) = patched(&[("f", old)], &format!("*** Update File: ~/f\n{hunks}"));
        assert_eq!(result, Ok(()), "{name}");
        assert_eq!(fs::read(folder.path().join("f")).unwrap(), new, "{name}");
    }
}

#[test]
fn a_patch_that_does_not_fit_changes_no_file() {
    for (rest, expected) in [
        ("*** Update File: ~/b\n-x\n+y", "these lines are not"),
        ("*** Update File: ~/b\n@@ nowhere\n-b", "nowhere"),
        ("*** Update File: ~/b\n-b\n@@\n-b", "these lines are not"),
        ("*** Update File: ~/b\nb", "stray line: b"),
        ("*** Update File: ~/b", "no change"),
        ("*** Update File: ~/absent\n+x", "No such file"),
        ("*** Update File: ~/binary\n+x", "binary"),
        ("*** Update File: ~/b\n*** Move to: ~/binary", "exists already"),
        ("*** Add File: ~/b\n+x", "exists already"),
        ("*** Add File: ~/d/c\n+x\n*** Add File: ~/./d/c\n+y", "exists already"),
        ("*** Add File: ~/c\nx", "stray line: x"),
        ("*** Delete File: ~/b\n*** Delete File: ~/b", "has removed it"),
        ("*** Delete File: ~/", "not a regular file"),
    ] {
        let files: [(_, &[u8]); _] = [("a", b"a\n"), ("b", b"b\n"), ("binary", b"\0")];
        let (folder, result) = patched(&files, &format!("*** Update File: ~/a\n-a\n+A\n{rest}"));
        let message = result.unwrap_err().message;
        assert!(message.contains(expected), "{rest}: {message}");
        assert_eq!(folder.path().read_dir().unwrap().count(), files.len());
        for (name, bytes) in files {
            assert_eq!(fs::read(folder.path().join(name)).unwrap(), bytes, "{rest}");
        }
    }
    let cut_short = "*** Begin Patch\n*** Add File: a\n+*** End Patch";
    assert!(cut_short.parse::<Patch>().is_err());
}

#[test]
fn a_file_that_is_named_twice_gets_both_changes_even_through_a_link() {
    let (folder, _) = patched(&[("f", b"a\nb\n")], "");
    symlink("f", folder.path().join("link")).unwrap();
    apply(folder.path(), "*** Update File: ~/f\n-b\n+B\n*** Update File: ~/link\n-a\n+A").unwrap();
    assert_eq!(fs::read(folder.path().join("f")).unwrap(), b"A\nB\n");
    assert!(apply(folder.path(), "*** Delete File: ~/link\n*** Add File: ~/f\n+x").is_err());
    assert!(folder.path().join("link").is_symlink());
}

#[test]
fn a_move_and_a_rewrite_keep_the_mode_and_the_line_endings() {
    let (folder, _) = patched(&[("a", b"a\r\n"), ("b", b"b\r\n")], "");
    for name in ["a", "b"] {
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o750)).unwrap();
    }
    let body = "*** Update File: ~/a\n*** Move to: ~/d/c\n-a\n+x\n\
                *** Delete File: ~/b\n*** Add File: ~/b\n+x";
    apply(folder.path(), body).unwrap();
    assert!(!folder.path().join("a").exists());
    for path in ["d/c", "b"].map(|name| folder.path().join(name)) {
        assert_eq!(fs::read(&path).unwrap(), b"x\r\n");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
}
