//! Finds a program on the host, and the least that a sandbox must see to run it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sandbox::{Command, Sandbox};

#[derive(Clone, Debug)]
pub struct Program {
    /// The file itself, with links followed.
    pub path: PathBuf,
    pub mounts: Vec<PathBuf>,
    /// What `#!/usr/bin/env NAME` stands for. The sandbox's PATH may hold another, or none.
    interpreter: Option<PathBuf>,
}

impl Program {
    /// `name` is a path, or a name to look for in `search_path`.
    pub fn find(name: &str, search_path: &OsStr) -> Result<Self, Failure> {
        let directories: Vec<_> = std::env::split_paths(search_path).collect();
        let found = which(name, &directories)?;
        let cannot_read = |error| Failure::because(format!("cannot read {name}"), &error);
        let path = found.canonicalize().map_err(cannot_read)?;
        let mut start = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(256).read_to_end(&mut start))
            .map_err(cannot_read)?;

        let mut program = Self { mounts: vec![package_of(&path)], path, interpreter: None };
        let start = String::from_utf8_lossy(&start);
        let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next());
        let mut words = line.unwrap_or_default().split_whitespace();
        match words.next() {
            Some(env) if env.ends_with("/env") => {
                let wanted = words.find(|word| !word.starts_with('-') && !word.contains('='));
                // A version manager keeps a program beside the runtime that it was installed with.
                let beside = found.parent().map(Path::to_owned).into_iter();
                let directories: Vec<_> = beside.chain(directories).collect();
                let interpreter = which(wanted.unwrap_or_default(), &directories)
                    .map_err(|failure| failure.context(format!("{name} cannot run")))?;
                program.mounts.extend(runtime_of(&interpreter));
                program.interpreter = Some(interpreter);
            }
            Some(interpreter) => program.mounts.extend(runtime_of(interpreter.as_ref())),
            None => {}
        }
        Ok(program)
    }

    /// The interpreter's directory ends the PATH, for programs that this one starts by name.
    pub fn command(&self, sandbox: &Sandbox, arguments: Vec<String>) -> Command {
        let Some(interpreter) = &self.interpreter else {
            return Command::new(&self.path, arguments);
        };
        let script = self.path.to_string_lossy().into_owned();
        let directory = interpreter.parent().unwrap_or(interpreter).display();
        Command {
            variables: vec![("PATH".to_owned(), format!("{}:{directory}", sandbox.search_path()))],
            ..Command::new(interpreter, [script].into_iter().chain(arguments))
        }
    }
}

fn which(name: &str, directories: &[PathBuf]) -> Result<PathBuf, Failure> {
    let (candidates, missing) = if name.contains('/') {
        (vec![PathBuf::from(name)], "is not an executable file")
    } else {
        let absolute = directories.iter().filter(|directory| directory.is_absolute());
        (absolute.map(|directory| directory.join(name)).collect(), "is not on the server's PATH")
    };
    let executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let found = candidates.into_iter().find(executable).and_then(|path| in_real_directory(&path));
    found.ok_or_else(|| Failure::new(FailureKind::NotFound, format!("{name} {missing}")))
}

/// The npm package or Python environment that a file belongs to, or else the file alone.
fn package_of(file: &Path) -> PathBuf {
    let Some(modules) = file.ancestors().filter(|path| path.ends_with("node_modules")).last()
    else {
        let environment = file.ancestors().nth(2).filter(|root| root.join("pyvenv.cfg").exists());
        return environment.unwrap_or(file).to_owned();
    };
    // Only a global install keeps a package's dependencies inside it.
    if !modules.ends_with("lib/node_modules") {
        return modules.to_owned();
    }
    let inside = file.strip_prefix(modules).unwrap_or(file);
    let scoped = inside.as_os_str().as_encoded_bytes().starts_with(b"@");
    modules.join(inside.iter().take(if scoped { 2 } else { 1 }).collect::<PathBuf>())
}

/// An interpreter with each link that leads to it, its shared libraries and Python's own modules.
fn runtime_of(interpreter: &Path) -> Vec<PathBuf> {
    let follow =
        |link: &PathBuf| in_real_directory(&link.with_file_name(fs::read_link(link).ok()?));
    let mut paths: Vec<_> =
        std::iter::successors(Some(interpreter.to_owned()), follow).take(40).collect();
    let Ok(real) = interpreter.canonicalize() else { return paths };
    if let (Some(prefix), Some(name)) = (real.ancestors().nth(2), real.file_name()) {
        paths.extend(Some(prefix.join("lib").join(name)).filter(|modules| modules.is_dir()));
    }
    if let Ok(output) = std::process::Command::new("ldd").arg(&real).env_clear().output() {
        let listing = String::from_utf8_lossy(&output.stdout);
        let libraries =
            listing.lines().filter_map(|line| line.split_once(" => ")?.1.rsplit_once(" ("));
        paths.extend(libraries.filter_map(|(path, _)| in_real_directory(path.as_ref())));
    }
    paths
}

/// Follows links in all of a path but its last part.
fn in_real_directory(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn install(path: &Path, content: &str) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[test]
    fn a_global_npm_package_comes_with_the_node_beside_it_and_nothing_else() {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().canonicalize().unwrap();
        install(&root.join("system/node"), "");
        install(&root.join("nvm/bin/node"), "");
        install(
            &root.join("nvm/lib/node_modules/@a/agent/dist/main.js"),
            "#!/usr/bin/env -S node\n",
        );
        symlink("../lib/node_modules/@a/agent/dist/main.js", root.join("nvm/bin/agent")).unwrap();
        let search_path =
            std::env::join_paths([root.join("system"), root.join("nvm/bin")]).unwrap();

        let program = Program::find("agent", &search_path).unwrap();

        assert_eq!(
            program.mounts,
            ["nvm/lib/node_modules/@a/agent", "nvm/bin/node"].map(|path| root.join(path))
        );
    }

    #[test]
    fn a_python_environment_comes_with_its_interpreter() {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().canonicalize().unwrap();
        install(&root.join("python/bin/python3.12"), "");
        install(&root.join("python/lib/python3.12/os.py"), "");
        install(&root.join("tool/pyvenv.cfg"), "");
        install(&root.join("tool/bin/agent"), &format!("#!{}/tool/bin/python\n", root.display()));
        symlink(root.join("python/bin/python3.12"), root.join("tool/bin/python")).unwrap();

        let program = Program::find("agent", root.join("tool/bin").as_os_str()).unwrap();

        let expected =
            ["tool", "tool/bin/python", "python/bin/python3.12", "python/lib/python3.12"];
        assert_eq!(program.mounts, expected.map(|path| root.join(path)));
    }

    #[test]
    fn a_local_install_needs_its_neighbours_and_a_native_program_only_itself() {
        let package = |file: &str| package_of(file.as_ref());
        assert_eq!(package("/a/node_modules/b/node_modules/c/x.js"), Path::new("/a/node_modules"));
        assert_eq!(package("/home/a/.local/bin/grok"), Path::new("/home/a/.local/bin/grok"));
    }

    #[test]
    fn a_missing_interpreter_is_named() {
        let directory = tempfile::tempdir().unwrap();
        install(&directory.path().join("agent"), "#!/usr/bin/env node\n");
        let failure = Program::find("agent", directory.path().as_os_str()).unwrap_err();
        assert_eq!(failure.message, "agent cannot run: node is not on the server's PATH");
    }
}
