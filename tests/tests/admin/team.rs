//! Made-up data of a team's last 45 days, for looking at full pages.

use std::time::Duration;

use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{ChatId, SessionId, Usage};
use remote_llm_store::{
    Actor, Attribution, AuditEntry, AuditKind, GroupId, LedgerRow, ListedSession, NewUser, Store,
    StoreLocation, TokenRequest, UserId,
};
use remote_llm_tests::Server;
use serde_json::json;

const HOUR: Duration = Duration::from_secs(3600);
const HOURS: u32 = 45 * 24;

/// The agent, the model, and a made-up price for fresh input.
const MODELS: [(&str, &str, f64); 4] = [
    ("gpt", "gpt-5.5", 2.5),
    ("claude", "claude-sonnet-5", 3.0),
    ("grok", "grok-4.6", 2.0),
    ("codex", "gpt-5.6-luna", 0.5),
];

/// The name, the project, how busy it is, and the percentage of the limit that is used.
const USERS: [(&str, &str, u32, u64); 9] = [
    ("web-team", "storefront", 40, 86),
    ("platform", "deploy-tools", 30, 52),
    ("build-bot", "release-notes", 22, 101),
    ("mobile-team", "android-app", 17, 64),
    ("data-team", "warehouse", 12, 93),
    ("review-bot", "storefront (review)", 7, 0),
    ("docs", "handbook", 4, 23),
    ("support-tools", "ticket-search", 3, 0),
    ("contractors", "landing-page", 1, 12),
];

/// Also gives the id of the busiest user.
pub async fn start() -> (Server, UserId) {
    // These agents only have to be found: none is started.
    let found = ["CLAUDE_COMMAND", "GROK_COMMAND", "CODEX_COMMAND"].into_iter();
    let builder =
        found.fold(Server::builder(), |builder, name| builder.variable(name, "/bin/true"));
    let server = builder.without("GOOGLE_API_KEY").start().await;
    let store = store_of(&server).await;
    let start = store.now() - HOUR * HOURS;
    let earlier = store.clone().with_clock(move || start);
    let mut users = Vec::new();
    for (name, ..) in USERS {
        let (user, token) =
            earlier.create_user(NewUser { name: name.into(), allowance: None }).await.unwrap();
        let seen = store.now() - HOUR / 7 * (users.len() as u32).pow(3);
        store.clone().with_clock(move || seen).authenticate(token.expose()).await.unwrap();
        users.push(user.id);
    }
    earlier.add_token(&users[0], TokenRequest { name: "CI", ..TokenRequest::FIRST }).await.unwrap();
    let mut groups = Vec::new();
    for (name, limit) in [("Product", 250), ("Infrastructure", 400)] {
        let group = json!({"name": name, "costLimit": limit});
        let (_, group) = server.admin_call("POST", "/admin/v1/groups", group).await;
        groups.push(group["id"].as_str().unwrap().parse().unwrap());
    }

    let prices = MODELS.map(|(_, model, input)| {
        let price = json!({"input": input, "cacheRead": input / 10.0, "cacheWrite": input * 1.25, "output": input * 5.0});
        (model.to_owned(), price)
    });
    let settings = json!({
        "prices": serde_json::Map::from_iter(prices),
        "accountLimit": 80_000_000,
        "accountResetEvery": "week",
        "allowedHosts": ["packages.example.com", "*.git.example.com"],
    });
    assert_eq!(server.admin_call("PATCH", "/admin/v1/settings", settings).await.0, 200);
    store.record(calls(&store, &users, &groups)).await.unwrap();
    for (index, user) in users.iter().enumerate() {
        server.change_user(user.as_str(), json!({"groups": [groups[index % 2]]})).await;
        set_limit(&server, user, USERS[index].3).await;
        open_session(&store, user, index).await;
    }
    for (index, change) in [(2, json!({"pinnedModel": "gpt"})), (8, json!({"disabled": true}))] {
        server.admin_call("PATCH", &format!("/admin/v1/users/{}", users[index]), change).await;
    }
    (server, users.remove(0))
}

/// Small ones, and more than a page holds.
pub async fn add_sessions_with_long_names(server: &Server, user: &UserId) {
    let store = store_of(server).await;
    let mut record = store.sessions(Some(user)).await.unwrap().remove(0);
    record.model = format!("gpt/{}", "m".repeat(100)).parse().ok();
    (record.info.label, record.info.active_at) = ("p".repeat(100), store.now());
    for disk_bytes in 0..54 {
        record.info = SessionInfo { id: SessionId::random(), disk_bytes, ..record.info };
        store.put_session(&record).await.unwrap();
    }
}

async fn store_of(server: &Server) -> Store {
    Store::open(&StoreLocation::File(server.directory().join("data/store.db"))).await.unwrap()
}

fn calls(store: &Store, users: &[UserId], groups: &[GroupId]) -> Vec<LedgerRow> {
    let (mut random, mut rows, now) = (fastrand::Rng::with_seed(1), Vec::new(), store.now());
    for hours_ago in (0..HOURS).step_by(4).rev() {
        let at = now - HOUR * hours_ago;
        let is_weekend = at.strftime("%u").to_string().as_str() > "5";
        let pace = u64::from(2 * HOURS - hours_ago) * if is_weekend { 1 } else { 4 };
        for (index, user) in users.iter().enumerate() {
            let size = pace * u64::from(USERS[index].2) * random.u64(20..100) / 600;
            let (input, cache_read, cache_write, output) = (size, size * 9, size / 2, size / 5);
            let usage = Usage {
                input,
                cache_read,
                cache_write,
                output,
                estimated: random.u8(..) == 0,
                ..Usage::default()
            };
            let model = MODELS[[0, 0, 0, 0, 1, 1, 1, 2, 2, 3][random.usize(..10)]].1.to_owned();
            let project = USERS[index].1.split(' ').next().map(str::to_owned);
            let groups = vec![groups[index % 2].clone()];
            let charged_to = Attribution { user: user.clone(), model, groups, project };
            rows.push(LedgerRow::new(at, SessionId::random(), charged_to, usage));
        }
    }
    rows
}

async fn set_limit(server: &Server, user: &UserId, percent: u64) {
    let path = format!("/admin/v1/users/{user}");
    let (_, user) = server.admin_call("PATCH", &path, json!({"resetEvery": "week"})).await;
    let limit = (user["tokensUsed"].as_u64().unwrap() * 100).checked_div(percent).map(|limit| {
        let step = 10_u64.pow(limit.ilog10() - 1);
        limit / step * step
    });
    server.admin_call("PATCH", &path, json!({"tokenLimit": limit})).await;
}

async fn open_session(store: &Store, user: &UserId, index: usize) {
    let (label, (agent, model, _)) = (USERS[index].1, MODELS[index % MODELS.len()]);
    let running = [0, 1, 3].contains(&index).then(ChatId::random);
    let info = SessionInfo {
        waiting: None,
        id: SessionId::random(),
        project: None,
        label: label.to_owned(),
        active_at: store.now() - HOUR / 7 * (index as u32).pow(3),
        disk_bytes: 1_730_000_000 / (index as u64 + 1).pow(2),
        running,
    };
    let model = format!("{agent}/{model}").parse().ok();
    store
        .put_session(&ListedSession {
            user: user.clone(),
            node: "one".into(),
            info,
            model,
            is_job: false,
            is_unfinished_job: false,
        })
        .await
        .unwrap();
    let (subject, outcome) =
        (format!("execute in {label}"), if index == 6 { "denied" } else { "allowed" });
    let who = Actor::User(user.clone());
    store
        .audit(AuditEntry { who, kind: AuditKind::Permission, subject, outcome: outcome.into() })
        .await
        .unwrap();
}
