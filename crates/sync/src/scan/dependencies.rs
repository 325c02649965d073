//! Tells a tree of installed packages from source code in a folder of the same name.

/// A directory that holds one of these is a Python environment or a tool's cache, by any name.
pub const MARKERS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "node_modules", "bower_components", "jspm_packages", ".pnpm-store", ".venv", "site-packages",
    "__pycache__", "__pypackages__", ".tox", ".nox", ".gradle", ".terraform", ".dart_tool",
    ".stack-work",
];

/// Names that source folders have too, with the files beside which a package manager fills them.
const NAMES_BESIDE: [(&str, &[&str]); 2] = [
    ("vendor", &["go.mod", "go.work", "composer.json", "Gemfile", "Cargo.toml", "deno.json"]),
    ("Pods", &["Podfile"]),
];

/// Whether a file of this name can make its neighbour a dependency tree.
pub fn is_package_manifest(name: &str) -> bool {
    NAMES_BESIDE.iter().any(|(_, manifests)| manifests.contains(&name))
}

pub fn depends_on_neighbours(name: &str) -> bool {
    NAMES_BESIDE.iter().any(|(ambiguous, _)| *ambiguous == name)
}

/// `tracked` are the paths below the directory that git tracks. A placeholder such as `.gitkeep`
/// does not make it source.
pub fn is_dependency_tree(name: &str, manifests_beside: &[String], tracked: &[&str]) -> bool {
    let is_filled = |(filled, manifests): &(&str, &[&str])| {
        *filled == name && manifests_beside.iter().any(|it| manifests.contains(&it.as_str()))
    };
    let is_placeholder =
        |path: &&str| path.rsplit('/').next().is_some_and(|it| it.starts_with('.'));
    (NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
        || NAMES_BESIDE.iter().any(is_filled))
        && tracked.iter().all(is_placeholder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_alone_does_not_make_a_dependency_tree() {
        let go = ["go.mod".to_owned()];
        assert!(is_dependency_tree("node_modules", &[], &[]));
        assert!(is_dependency_tree("vendor", &go, &["vendor/.gitkeep"]));
        assert!(!is_dependency_tree("vendor", &go, &["vendor/modules.txt"]));
        for source in ["vendor", "pods", "Pods", "venv"] {
            assert!(!is_dependency_tree(source, &[], &[]), "{source}");
        }
    }
}
