//! What a sandbox sees of the host's files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use remote_llm_protocol::{Failure, PROJECT_ROOT};

pub const HOME: &str = "/sandbox/home";
pub const MEMORY: &str = "/sandbox/memory";
pub const HISTORY: &str = "/sandbox/history";
pub const OWN_PROGRAM: &str = "/sandbox/remote-llm-server";
pub const USER: &str = "sandbox";
/// Both in memory, and gone with the sandbox.
pub const TEMPORARY: [&str; 2] = ["/tmp", "/dev/shm"];

/// Read-only paths, each where it is on the host.
#[derive(Debug, Default)]
pub struct View {
    pub binds: Vec<PathBuf>,
    /// Each link's path, and its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    shown: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

impl View {
    /// The system's tools and `mounts`, without `hidden`. Paths that do not exist are left out.
    pub fn new(mounts: &[PathBuf], hidden: &[PathBuf]) -> io::Result<Self> {
        let mut wanted: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        wanted.extend(SETTINGS.iter().map(|name| Path::new("/etc").join(name)));
        for entry in fs::read_dir("/etc")?.flatten() {
            let name = entry.file_name();
            if VERSIONED_SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                wanted.push(entry.path());
            }
        }
        wanted.extend_from_slice(mounts);
        Self::of(&wanted, hidden)
    }

    fn of(wanted: &[PathBuf], hidden: &[PathBuf]) -> io::Result<Self> {
        let hidden = hidden.iter().map(|path| resolve(path)).collect();
        let mut view = Self { hidden, ..Self::default() };
        let mut found: Vec<_> =
            wanted.iter().filter_map(|path| Some((path.canonicalize().ok()?, path))).collect();
        // Parents come first, so that what lies in them needs no mount of its own.
        found.sort();
        for (real, _) in &found {
            if !view.shows(real) {
                view.show(real)?;
                view.shown.push(real.clone());
            }
        }
        found.sort_by_key(|(_, named)| *named);
        for (real, named) in found {
            let holds_a_mount = view.shown.iter().any(|shown| shown.starts_with(named));
            if !view.shows(named) && !holds_a_mount {
                view.links.push((named.clone(), real));
                view.shown.push(named.clone());
            }
        }
        Ok(view)
    }

    fn shows(&self, path: &Path) -> bool {
        self.shown.iter().any(|shown| path.starts_with(shown))
    }

    /// A directory with something hidden in it is shown entry by entry. A cover mounted over the
    /// hidden file would fall off when the host replaces that file, as it does to rotate a key.
    fn show(&mut self, path: &Path) -> io::Result<()> {
        if self.hidden.iter().any(|hidden| hides(hidden, path)) {
            return Ok(());
        }
        if !self.hidden.iter().any(|hidden| hidden.starts_with(path)) {
            self.binds.push(path.to_owned());
            return Ok(());
        }
        for entry in fs::read_dir(path)? {
            let path = entry?.path();
            match fs::read_link(&path) {
                Ok(target) => self.links.push((path, target)),
                Err(_) => self.show(&path)?,
            }
        }
        Ok(())
    }
}

/// Refuses a mount that would cover, or lie in, a place of the sandbox's own.
pub fn check_mount(path: &Path) -> Result<(), Failure> {
    let clashes = |path: &Path| {
        path == Path::new("/")
            || path == Path::new("/tmp")
            || path == Path::new("/etc")
            || [PROJECT_ROOT, "/sandbox", "/proc", "/dev"].iter().any(|own| path.starts_with(own))
    };
    if path.is_relative() || clashes(path) || clashes(&resolve(path)) {
        return Err(Failure::invalid(format!("{} cannot be mounted in a sandbox", path.display()))
            .hint("give the absolute path of the toolchain's own directory, such as /opt/go"));
    }
    Ok(())
}

/// The sign-ins of the user who runs the server, which lie beside toolchains that get mounted.
pub fn personal_secrets() -> Vec<PathBuf> {
    let home = std::env::home_dir();
    home.iter().flat_map(|home| PERSONAL_SECRETS.iter().map(|name| home.join(name))).collect()
}

/// Package managers' settings that lie among the system's tools or in one of `mounts`. Only those
/// that exist, since hiding a path takes a mount for each of its neighbours.
pub fn registry_settings(mounts: &[PathBuf]) -> Vec<PathBuf> {
    let system = ["/usr", "/usr/local"].map(PathBuf::from);
    let prefixes = system.iter().chain(mounts);
    let paths = prefixes.flat_map(|prefix| REGISTRY_SETTINGS.map(|name| prefix.join(name)));
    paths.filter(|path| path.exists()).collect()
}

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// What the programs under `/usr` need of `/etc`. Nothing is here in which a password or a token has
/// its usual place, such as package managers' settings or browsers' policies.
const SETTINGS: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "chromium.d",
    "clojure",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ghostscript",
    "groff",
    "groovy",
    "ld.so.cache",
    "libreoffice",
    "locale.alias",
    "localtime",
    "lsb-release",
    "magic",
    "matplotlibrc",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "mono",
    "ocamlfind.conf",
    "octave.conf",
    "os-release",
    "papersize",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "R",
    "redhat-release",
    "services",
    "sgml",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "texmf",
    "timezone",
    "xml",
];
const VERSIONED_SETTINGS: [&str; 3] = ["ImageMagick-", "java", "python"];

/// Below a prefix: where `npm config set --global` and `pip config set --site` write.
const REGISTRY_SETTINGS: [&str; 2] = ["etc/npmrc", "pip.conf"];

const PERSONAL_SECRETS: [&str; 24] = [
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/pip",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".grok/auth.json",
    ".kube",
    ".local/share/opencode/auth.json",
    ".m2/settings.xml",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".ssh",
];

/// SQLite keeps parts of a database beside it.
fn hides(hidden: &Path, path: &Path) -> bool {
    let (whole, start) = (path.as_os_str(), hidden.as_os_str());
    let rest = whole.as_encoded_bytes().strip_prefix(start.as_encoded_bytes());
    path.starts_with(hidden) || matches!(rest, Some(b"-wal" | b"-shm" | b"-journal"))
}

/// Follows links as far as the path exists.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_paths_are_left_out_of_a_mount_and_the_rest_stays() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for file in ["app/bin/tool", "app/.env", "app/data/db", "app/data/db-wal", "app/data/x"] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("app", root.join("current")).unwrap();
        let paths = |names: &[&str]| names.iter().map(|name| root.join(name)).collect::<Vec<_>>();

        let mut view = View::of(
            &paths(&["current", "app/bin", "app/.env", "missing"]),
            &paths(&["current/.env", "app/data/db", "app/data/not-made-yet"]),
        )
        .unwrap();

        view.binds.sort();
        assert_eq!(view.binds, paths(&["app/bin", "app/data/x"]));
        assert_eq!(view.links, [(root.join("current"), root.join("app"))]);
    }

    #[test]
    fn a_mount_cannot_take_a_place_of_the_sandbox() {
        for path in ["/", "/etc", "/tmp", "/usr/..", "/proc/1", "/project/x", "/sandbox", "opt"] {
            assert!(check_mount(Path::new(path)).is_err(), "{path}");
        }
        assert!(check_mount(Path::new("/opt/go")).is_ok());
    }
}
