//! Tells which untracked files look like secrets, by their names and by their content.

#[rustfmt::skip]
const DIRECTORIES: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".secrets", ".password-store",
    ".terraform.d", ".config/gcloud", ".config/sops", ".config/op",
];
/// A name with a `/` counts only in a directory of that name.
#[rustfmt::skip]
const FILES: &[&str] = &[
    ".envrc", ".flaskenv", ".netrc", "_netrc", ".authinfo", ".npmrc", ".pypirc", ".pgpass",
    "pgpass.conf", ".my.cnf", ".mylogin.cnf", ".htpasswd", ".git-credentials", ".dockercfg",
    ".dockerconfigjson", ".vault-token", ".vault_pass", ".vault_pass.txt", ".vault-password",
    ".dev.vars", ".secrets", ".secret", ".s3cfg", ".boto", ".terraformrc", "terraform.rc",
    ".databrickscfg", ".sentryclirc", ".claude.json", "credentials", "credentials.json",
    ".credentials.json", "credentials.toml", "credentials.yaml", "credentials.yml",
    "credentials.csv", "credentials.ini", "credentials.tfrc.json", "secrets.json", "secrets.toml",
    "secrets.yaml", "secrets.yml", "secrets.ini", "secrets.properties", "secrets.txt",
    "keystore.properties", "key.properties", "local.settings.json", "rclone.conf", "kubeconfig",
    "kubeconfig.yaml", "kubeconfig.yml", "application_default_credentials.json",
    ".docker/config.json", "containers/auth.json", ".composer/auth.json", ".codex/auth.json",
    ".grok/auth.json", ".grok/mcp_credentials.json", ".gemini/oauth_creds.json", "gh/hosts.yml",
    ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
    "huggingface/token", "doctl/config.yaml",
];
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".env", ".env.local", ".key", ".p8", ".p12", ".pfx", ".jks", ".keystore", ".keytab", ".kdbx",
    ".ppk", ".ovpn", ".kubeconfig", ".tfstate", ".tfplan", ".tfvars", ".tfvars.json", ".pkrvars.hcl",
    ".pkrvars.json", ".publishsettings", ".secrets", "_accesskeys.csv", "_credentials.csv",
    ".secrets.json", ".secrets.toml", ".secrets.yaml", ".secrets.yml",
];
/// What follows one of these names a variant, such as `.env.production` or `id_rsa_work`.
#[rustfmt::skip]
const STEMS: &[&str] = &[
    ".env", ".envrc", ".dev.vars", ".secrets", ".npmrc", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
];
/// These name a variant only of a data file, such as `secrets.prod.yaml`.
const DATA_STEMS: [&str; 3] = ["secrets.", "credentials.", "client_secret_"];
const DATA_ENDINGS: [&str; 4] = [".json", ".toml", ".yaml", ".yml"];
/// A name with one of these words is a pattern to fill in, or public.
const PUBLIC_WORDS: [&str; 7] = ["example", "sample", "template", "tmpl", "dist", "schema", "pub"];
const SOURCE_ENDINGS: [&str; 8] = [".d.ts", ".go", ".rs", ".c", ".h", ".java", ".rst", ".md"];
#[rustfmt::skip]
const BACKUP_WORDS: &[&str] = &[
    "bak", "bk", "bkp", "backup", "old", "orig", "original", "prev", "save", "saved", "copy", "tmp",
    "swp", "swo", "swn", "un",
];

/// By its own name or that of a directory above it.
pub fn is_secret_path(path: &str) -> bool {
    is_secret_file(path) || path.match_indices('/').any(|(at, _)| is_secret_directory(&path[..at]))
}

pub fn is_secret_directory(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let path = without_backup_marks(&path);
    DIRECTORIES.iter().any(|name| ends_with_parts(path, name))
}

pub fn is_secret_file(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let (directory, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    let original = without_backup_marks(name);
    // Emacs puts a `#` before the name of a backup, and Vim a dot.
    let hidden = original.strip_prefix(['#', '.']).filter(|_| original != name);
    [original].into_iter().chain(hidden).any(|name| is_secret_name(directory, name))
}

/// Whether this is a key or a tool's file of credentials, by any name. Source code that quotes one
/// is not.
pub fn is_secret_content(content: &[u8]) -> bool {
    let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).trim_ascii_start();
    let starts = |text: &str| content.starts_with(text.as_bytes());
    let holds = |text: &str| memchr::memmem::find(content, text.as_bytes()).is_some();
    starts("PuTTY-User-Key-File")
        || starts("\0GITCRYPTKEY")
        || (starts("-----BEGIN ") || starts("Bag Attributes")) && holds(" PRIVATE KEY")
        || starts("{") && holds("\"private_key\"") && holds(" PRIVATE KEY-----")
        || starts("{") && holds("\"authorized_user\"") && holds("\"refresh_token\"")
        || starts("{") && holds("\"terraform_version\"") && holds("\"lineage\"")
        || starts("apiVersion: v1") && holds("\nkind: Config") && holds(" client-key-data: ")
        || (starts("# created: ") || starts("AGE-")) && holds("AGE-SECRET-KEY-1")
}

fn is_secret_name(directory: &str, name: &str) -> bool {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_listed = |listed: &&str| match listed.strip_suffix(name) {
        Some(parent) if parent.ends_with('/') => ends_with_parts(directory, parent),
        rest => rest == Some(""),
    };
    let is_variant = |stem: &&str| {
        name.strip_prefix(stem)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '_', ' ']))
    };
    let looks_secret = FILES.iter().any(is_listed)
        || ends_with(ENDINGS)
        || STEMS.iter().any(is_variant) && !ends_with(&SOURCE_ENDINGS)
        || DATA_STEMS.iter().any(|stem| name.starts_with(stem)) && ends_with(&DATA_ENDINGS);
    looks_secret && !is_public(name)
}

/// `.env.example` and `example.env` are. The key of `example.com` is not.
fn is_public(name: &str) -> bool {
    let mut words = name.rsplit(['.', '-', '_']).take(2);
    words.any(|word| PUBLIC_WORDS.contains(&word)) && !name.ends_with(".key")
}

/// Takes off what editors, tools and people add to a copy's name: `~`, `.bak`, ` (1)`, a date.
fn without_backup_marks(mut name: &str) -> &str {
    loop {
        let trimmed = name.trim_end_matches(['~', '#', ')', '(', ' ']);
        let is_mark = |word: &str| {
            BACKUP_WORDS.contains(&word.trim_end_matches(|letter: char| letter.is_ascii_digit()))
                || word.bytes().all(|byte| byte.is_ascii_digit())
        };
        match trimmed.rsplit_once(['.', '-', '_', ' ', '(']) {
            Some((start, word)) if !start.is_empty() && is_mark(word) => name = start,
            _ => return trimmed,
        }
    }
}

fn ends_with_parts(path: &str, parts: &str) -> bool {
    path.strip_suffix(parts).is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_by_name_with_their_variants_and_backups() {
        let secrets = ".env .ENV.local prod.env .env~ id_rsa id_ed25519_work tls.key .npmrc
            prod.auto.tfvars.json .docker/config.json a/.docker/config.json.bak .env.2027-01-02
            terraform.tfstate.1700000000.backup .credentials.json.swp .secrets.yaml.swo #.env#
            credentials.old secrets.prod.yml .dev.vars.staging client_secret_12.json .netrc.orig
            example.com.key example.key a.p12 .config/gh/hosts.yml .m2/settings.xml prod.env.bak2";
        for path in secrets.split_whitespace().chain([".env copy", "prod.env (1)"]) {
            assert!(is_secret_file(path), "{path}");
        }
        let sources = ".env.example example.env env.rs .env.d.ts id_rsa.pub keys.rs ca.pem
            config.json docker/config.json settings.xml credentials.go secrets.py secrets.rs.orig
            terraform.tfvars.example secrets.schema.json .environment id_rsa_test.go token";
        for path in sources.split_whitespace() {
            assert!(!is_secret_file(path), "{path}");
        }
        assert!(["a/.ssh", ".aws.bak", ".config/gcloud"].into_iter().all(is_secret_directory));
        assert!(!["ssh", "a.ssh", "src/gcloud"].into_iter().any(is_secret_directory));
    }

    #[test]
    fn a_key_is_told_from_a_certificate_and_from_code() {
        let key = "-----BEGIN EC PRIVATE KEY-----\nmade up\n";
        let certificate = "-----BEGIN CERTIFICATE-----\nmade up\n";
        let account = format!("{{\"private_key\": {key:?}}}");
        for secret in [key, &format!("\u{feff}\r\n{key}"), &format!("{certificate}{key}"), &account]
        {
            assert!(is_secret_content(secret.as_bytes()), "{secret}");
        }
        assert!(!is_secret_content(certificate.as_bytes()));
        assert!(!is_secret_content(format!("const KEY: &str = {key:?};").as_bytes()));
    }
}
