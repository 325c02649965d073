//! The server's settings, checked. `.env.example` explains each. Providers and agents read their
//! own, whose names follow from theirs.

mod oidc;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use remote_llm_gateway::Limits;
use remote_llm_objects::Bucket;
use remote_llm_protocol::files::{Cap, Caps};
use remote_llm_protocol::{Failure, Secret};
use remote_llm_sandbox::{SandboxSettings, Share, host};
use remote_llm_sign_in::OidcSettings;
use remote_llm_store::{GivenKeys, Store, StoreLocation, key_file};

use crate::variables::{self, Lookup, count, duration, parsed, size, size_with_unit, switch};

pub struct Settings {
    pub gateway_address: SocketAddr,
    pub admin_address: SocketAddr,
    pub api_address: SocketAddr,
    pub public_url: Option<String>,
    pub api_gateway_url: Option<String>,
    pub node_url: Option<String>,
    pub tls: Option<TlsFiles>,
    pub behind_proxy: bool,
    pub admin_token: Option<Secret>,
    pub oidc: Option<OidcSettings>,
    pub store: StoreLocation,
    pub keys: GivenKeys,
    pub workspaces: PathBuf,
    pub object_store: Option<Bucket>,
    pub agents_config: Option<PathBuf>,
    pub echo_only: bool,
    pub outbound_proxy: Option<String>,
    pub outbound_dns: Option<String>,
    pub sandbox: SandboxSettings,
    pub cgroup_delegated: bool,
    pub caps: Caps,
    pub content_bytes: u64,
    pub history_bytes: u64,
    pub limits: Limits,
    pub drain_time: Duration,
    pub log_filter: String,
    pub json_logs: bool,
}

pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Settings {
    pub fn read(lookup: Lookup) -> Result<Self, Failure> {
        let path = |name| lookup(name).map(PathBuf::from);
        let paths = |name| lookup(name).iter().flat_map(std::env::split_paths).collect::<Vec<_>>();
        let address = |name, port| parsed(lookup, name, ([127, 0, 0, 1], port).into(), address);
        let time = |name, seconds| parsed(lookup, name, Duration::from_secs(seconds), duration);
        let room = |name, bytes| parsed(lookup, name, bytes, size_with_unit);
        let url = |name| parsed(lookup, name, None, base_url);
        let data_file = path("DATA_FILE").unwrap_or_else(|| "data/remote-llm.sqlite".into());
        let workspaces = path("WORKSPACES_DIR").unwrap_or_else(|| "data/workspaces".into());
        let secret_files = ["TLS_KEY", "MCP_CONFIG", "AGENTS_CONFIG"].into_iter().filter_map(path);
        let open_bucket = |url: String| Bucket::open(&url, lookup("OUTBOUND_PROXY").as_deref());
        let object_store = lookup("OBJECT_STORE_URL").map(open_bucket).transpose();
        let object_store = object_store.map_err(|it| it.context("cannot use OBJECT_STORE_URL"))?;
        let number = |name, usual| parsed(lookup, name, usual, count);
        let session = remote_llm_sandbox::Limits::default();
        let session = remote_llm_sandbox::Limits {
            processes: number("SESSION_PROCESSES", session.processes)?,
            memory_bytes: room("SESSION_MEMORY", session.memory_bytes)?,
            disk_bytes: room("SESSION_DISK", session.disk_bytes)?,
        };
        let share = Share::usual(&session);
        Ok(Self {
            gateway_address: address("GATEWAY_ADDR", 8080)?,
            admin_address: address("ADMIN_ADDR", 8081)?,
            api_address: address("API_ADDR", 8082)?,
            public_url: url("PUBLIC_URL")?,
            api_gateway_url: url("API_GATEWAY_URL")?,
            node_url: url("NODE_URL")?,
            tls: match (path("TLS_CERT"), path("TLS_KEY")) {
                (Some(certificate), Some(key)) => Some(TlsFiles { certificate, key }),
                (None, None) => None,
                _ => return Err(Failure::invalid("only one of TLS_CERT and TLS_KEY is set")),
            },
            behind_proxy: parsed(lookup, "BEHIND_PROXY", false, switch)?,
            admin_token: lookup("ADMIN_TOKEN").map(Secret::new),
            oidc: oidc::read(lookup)?,
            keys: GivenKeys {
                current: lookup("SECRET_KEY").map(Secret::new),
                previous: lookup("SECRET_KEY_PREVIOUS").map(Secret::new),
            },
            agents_config: path("AGENTS_CONFIG"),
            echo_only: parsed(lookup, "GATEWAY_ECHO", false, switch)?,
            outbound_proxy: lookup("OUTBOUND_PROXY"),
            outbound_dns: lookup("OUTBOUND_DNS"),
            sandbox: SandboxSettings {
                enabled: parsed(lookup, "SANDBOX", true, switch)?,
                mounts: paths("SANDBOX_MOUNTS"),
                path: paths("SANDBOX_PATH"),
                hidden: [
                    data_file.clone(),
                    key_file(&data_file),
                    workspaces.clone(),
                    variables::FILE.into(),
                ]
                .into_iter()
                .chain(secret_files)
                .chain(object_store.as_ref().and_then(Bucket::directory))
                .collect(),
                limits: session,
                share: Share {
                    processes: number("USER_PROCESSES", share.processes)?,
                    memory_bytes: room("USER_MEMORY", share.memory_bytes)?,
                    inotify_instances: number("USER_INOTIFY_INSTANCES", share.inotify_instances)?,
                    inotify_watches: number("USER_INOTIFY_WATCHES", share.inotify_watches)?,
                },
                memory_reserve: room(
                    "HOST_MEMORY_RESERVE",
                    (host::memory().total / 20).min(2 << 30),
                )?,
                cgroup_delegated: false,
            },
            cgroup_delegated: parsed(lookup, "CGROUP_DELEGATED", false, switch)?,
            store: match lookup("REDIS_URL") {
                Some(url) => StoreLocation::Redis(Secret::new(url)),
                None => StoreLocation::File(data_file),
            },
            workspaces,
            object_store,
            caps: Caps {
                tracked: cap(lookup, "SYNC", Caps::default().tracked)?,
                untracked: cap(lookup, "SYNC_UNTRACKED", Caps::default().untracked)?,
            },
            history_bytes: parsed(lookup, "HISTORY_MAX_BYTES", 1 << 30, |text| match text {
                "0" => Ok(0),
                _ => size(text),
            })?,
            content_bytes: parsed(lookup, "CONTENT_MAX_BYTES", 10 << 30, size)?,
            limits: Limits {
                turn_time: time("TURN_TIME", 24 * 60 * 60)?,
                turn_output_bytes: room("TURN_OUTPUT", 512 << 20)?,
                idle_time: time("SESSION_IDLE_TIME", 30 * 60)?,
                retention: time("SESSION_RETENTION", 30 * 24 * 60 * 60)?,
                user_disk_bytes: room("USER_DISK", 100 << 30)?,
                user_sessions: number("USER_SESSIONS", 16)?.try_into().unwrap_or(u32::MAX),
                user_connections: number("USER_CONNECTIONS", 64)? as usize,
                waiting_agents: parsed(lookup, "WAITING_AGENTS", 16, |text| match text {
                    "0" => Ok(0),
                    _ => count(text),
                })? as usize,
                disk_reserve_bytes: parsed(lookup, "HOST_DISK_RESERVE", None, |text| {
                    size_with_unit(text).map(Some)
                })?,
            },
            drain_time: time("DRAIN_TIME", 60)?,
            log_filter: lookup("RUST_LOG").unwrap_or_else(|| "info,rmcp=off".to_owned()),
            json_logs: parsed(lookup, "LOG_JSON", false, switch)?,
        })
    }

    pub async fn open_store(&self) -> Result<Store, Failure> {
        Store::open_with(&self.store, &self.keys).await
    }

    /// For SQLite. It is absolute, as a command that is run in another directory has another store.
    pub fn data_file(&self) -> Option<PathBuf> {
        let StoreLocation::File(path) = &self.store else { return None };
        Some(std::path::absolute(path).unwrap_or_else(|_| path.clone()))
    }
}

fn cap(lookup: Lookup, prefix: &str, default: Cap) -> Result<Cap, Failure> {
    let file_size = |text: &str| {
        let within = size(text).ok().filter(|size| *size <= Caps::MOST_FILE_BYTES);
        within.ok_or("a size of up to 256M")
    };
    Ok(Cap {
        file_bytes: parsed(
            lookup,
            &format!("{prefix}_MAX_FILE_BYTES"),
            default.file_bytes,
            file_size,
        )?,
        files: parsed(lookup, &format!("{prefix}_MAX_FILES"), default.files, count)?,
        total_bytes: parsed(lookup, &format!("{prefix}_MAX_BYTES"), default.total_bytes, size)?,
    })
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|mut found| found.next());
    address.ok_or("a host and port such as 127.0.0.1:8080")
}

fn base_url(text: &str) -> Result<Option<String>, &'static str> {
    let url = url::Url::parse(text).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"));
    let url = url.ok_or("a URL such as https://llm.example.com")?;
    let url = url.as_str().trim_end_matches('/');
    Ok(Some(url.strip_prefix("ws").map_or_else(|| url.to_owned(), |rest| format!("http{rest}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, value: &str) -> Result<Settings, Failure> {
        Settings::read(&|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        assert!(!read("SANDBOX", "OFF").unwrap().sandbox.enabled);
        assert_eq!(read("SESSION_MEMORY", "1.5 GiB").unwrap().sandbox.limits.memory_bytes, 3 << 29);
        assert_eq!(
            read("SESSION_RETENTION", "2 Days").unwrap().limits.retention.as_secs(),
            172_800
        );
        let url = read("PUBLIC_URL", "wss://LLM.example.com/").unwrap().public_url;
        assert_eq!(url.as_deref(), Some("https://llm.example.com"));
    }

    #[test]
    fn a_bad_value_is_refused_by_name() {
        for (name, value) in [
            ("SANDBOX", "of"),
            ("GATEWAY_ADDR", "8080"),
            ("TURN_TIME", "60"),
            ("TURN_TIME", "-1h"),
            ("SYNC_MAX_FILE_BYTES", "1G"),
            ("USER_DISK", "100"),
            ("SESSION_PROCESSES", "0"),
            ("PUBLIC_URL", "llm.example.com"),
            ("OBJECT_STORE_URL", "sessions"),
            ("TLS_CERT", "cert.pem"),
            ("OIDC_ISSUER", "http://id.example.com"),
            ("OIDC_ISSUER", "https://id.example.com"),
        ] {
            let failure = read(name, value).err().expect(name);
            assert!(failure.message.contains(name), "{failure}");
        }
    }

    #[test]
    fn the_example_file_explains_every_setting() {
        Settings::read(&|name| {
            assert!(variables::names().any(|known| known == name), "{name} is not in .env.example");
            None
        })
        .unwrap();
    }
}
