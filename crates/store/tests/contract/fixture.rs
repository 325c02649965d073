use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::{Secret, SessionId, Usage};
use remote_llm_store::{Admission, Allowance, Call, CallId, NewUser, Store, StoreLocation, UserId};
use remote_llm_testkit::eventually;
use tempfile::TempDir;
use tokio::process::{Child, Command};

pub const PASSWORD: &str = "made-up-password";

/// An empty store, and a clock that only the test moves.
pub struct Fixture {
    pub store: Store,
    /// As another process has it: with its own connections and caches.
    pub other: Store,
    pub location: StoreLocation,
    now: Arc<Mutex<Timestamp>>,
    redis: Option<Child>,
    pub directory: TempDir,
}

impl Fixture {
    pub async fn sqlite() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self::at(StoreLocation::File(directory.path().join("data/store.db")), directory, None).await
    }

    pub async fn redis() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let url = format!("redis+unix://{}?pass={PASSWORD}", socket(&directory).display());
        let redis = start_redis(&directory);
        Self::at(StoreLocation::Redis(Secret::new(url)), directory, Some(redis)).await
    }

    async fn at(location: StoreLocation, directory: TempDir, redis: Option<Child>) -> Self {
        let now = Arc::new(Mutex::new("2027-03-10T12:00Z".parse().unwrap()));
        let open = async || {
            let store = eventually("the store", async || Store::open(&location).await.ok()).await;
            let now = now.clone();
            store.with_clock(move || *now.lock())
        };
        Self { store: open().await, other: open().await, location, now, redis, directory }
    }

    pub async fn kill_redis(&mut self) {
        self.redis.take().unwrap().kill().await.unwrap();
    }

    pub fn restart_redis(&mut self) {
        self.redis = Some(start_redis(&self.directory));
    }

    pub fn set_time(&self, time: &str) {
        *self.now.lock() = time.parse().unwrap();
    }

    pub async fn user(&self, name: &str, token_limit: Option<u64>) -> UserId {
        let allowance = Some(Allowance { token_limit, ..Allowance::default() });
        self.store.create_user(NewUser { name: name.into(), allowance }).await.unwrap().0.id
    }

    pub async fn spend(&self, user: &UserId, usage: Usage) {
        let call = call(user, usage.total());
        assert_eq!(verdict(&self.store, &call).await, "granted");
        self.store.settle(&call, Some(usage)).await.unwrap();
    }

    pub async fn used(&self, user: &UserId) -> u64 {
        self.other.me(user).await.unwrap().tokens_used
    }

    /// What a small call would be told now.
    pub async fn probe(&self, user: &UserId) -> String {
        let call = call(user, 1);
        let verdict = verdict(&self.other, &call).await;
        self.other.settle(&call, None).await.unwrap();
        verdict
    }
}

pub fn call(user: &UserId, bound: u64) -> Call {
    Call {
        id: CallId::random(),
        user: user.clone(),
        node: "one".into(),
        session: SessionId::random(),
        model: "gpt-5.5".into(),
        bound,
        estimate: output(bound / 2),
    }
}

pub fn output(output: u64) -> Usage {
    Usage { output, ..Usage::default() }
}

pub async fn verdict(store: &Store, call: &Call) -> String {
    match store.reserve(call).await.unwrap() {
        Admission::Granted { .. } if store.me(&call.user).await.unwrap().near_limit => {
            "near".into()
        }
        Admission::Granted { .. } => "granted".into(),
        Admission::Wait => "wait".into(),
        Admission::Spent { reset_at, account: false } => format!("spent until {reset_at}"),
        Admission::Spent { reset_at, account: true } => format!("account spent until {reset_at}"),
    }
}

fn socket(directory: &TempDir) -> PathBuf {
    directory.path().join("redis.sock")
}

fn start_redis(directory: &TempDir) -> Child {
    Command::new("redis-server")
        .args(["--port", "0", "--requirepass", PASSWORD, "--appendonly", "yes", "--unixsocket"])
        .arg(socket(directory))
        .current_dir(directory)
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .expect("redis-server is installed")
}
