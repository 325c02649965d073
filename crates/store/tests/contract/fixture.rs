use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, Secret, SessionId, Usage};
use remote_llm_store::{
    Admission, Allowance, Attribution, Call, CallId, Group, GroupId, LedgerRow, NewUser, Price,
    Scope, Store, StoreLocation, User, UserId,
};
use remote_llm_testkit::eventually;
use tempfile::TempDir;
use tokio::process::{Child, Command};

const MODEL: &str = "gpt-5.5";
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

    pub async fn change(&self, user: &UserId, change: impl Fn(&mut User)) {
        let change = |user: &mut User| {
            change(user);
            Ok(())
        };
        self.store.change_user(user, change).await.unwrap();
    }

    pub async fn group(
        &self,
        name: &str,
        members: &[UserId],
        fill: impl Fn(&mut Group),
    ) -> GroupId {
        let mut group = Group::named(name);
        fill(&mut group);
        self.store.replace_group(&group.id, |_| Ok(Some(group.clone()))).await.unwrap();
        for member in members {
            self.change(member, |user| user.groups.push(group.id.clone())).await;
        }
        group.id
    }

    pub async fn set_price(&self, price: Price) {
        self.store.change_settings(|it| it.prices = [(MODEL.into(), price)].into()).await.unwrap();
    }

    pub async fn set_output_price(&self, output: f64) {
        self.set_price(Price { output, ..Price::default() }).await;
    }

    pub async fn spend(&self, user: &UserId, usage: Usage) {
        let mut call = call(user, usage.total());
        assert!(matches!(reserve(&self.store, &mut call).await, Ok(Admission::Granted(_))));
        self.store.settle(&call, Some(usage)).await.unwrap();
    }

    pub async fn used(&self, user: &UserId) -> u64 {
        self.other.me(user).await.unwrap().tokens_used
    }

    /// What a small call would be told now.
    pub async fn probe(&self, user: &UserId) -> String {
        let mut call = call(user, 1);
        let verdict = verdict(&self.other, &mut call).await;
        self.other.settle(&call, None).await.unwrap();
        verdict
    }
}

pub fn call(user: &UserId, bound: u64) -> Call {
    Call {
        id: CallId::random(),
        node: "one".into(),
        session: SessionId::random(),
        charged_to: Attribution::new(user.clone(), MODEL.into()),
        bound,
        most_output: bound,
        price: None,
        estimate: output(bound / 2),
    }
}

pub fn output(output: u64) -> Usage {
    Usage { output, ..Usage::default() }
}

pub fn row(store: &Store, user: &UserId, usage: Usage) -> LedgerRow {
    LedgerRow::new(
        store.now(),
        SessionId::random(),
        Attribution::new(user.clone(), MODEL.into()),
        usage,
    )
}

/// With the pinned model, if there is one.
pub async fn reserve(store: &Store, call: &mut Call) -> Result<Admission, Failure> {
    let asked = call.charged_to.model.clone();
    store
        .reserve(call, |allowed| {
            Ok(allowed.named().first().map_or(asked.clone(), |it| it.to_string()))
        })
        .await
}

pub async fn verdict(store: &Store, call: &mut Call) -> String {
    match reserve(store, call).await.unwrap() {
        Admission::Granted { .. } if store.me(&call.charged_to.user).await.unwrap().near_limit => {
            "near".into()
        }
        Admission::Granted { .. } => "granted".into(),
        Admission::Wait => "wait".into(),
        Admission::Spent(budget) => match budget.scope {
            Scope::User(_) => format!("spent until {}", budget.period.end),
            Scope::Group(_) => format!("{} spent until {}", budget.name, budget.period.end),
            _ => format!("account spent until {}", budget.period.end),
        },
        Admission::Forbidden(failure) => failure.message,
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
