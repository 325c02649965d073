//! The admin's pages with 1,000 users, their 3,000 sessions and a million ledger rows.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{ChatId, SessionId, Usage};
use remote_llm_store::{
    Allowance, LedgerRow, ListedSession, NewUser, Store, StoreLocation, UserId,
};
use remote_llm_tests::{ADMIN_TOKEN, Server};

use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show};
use crate::table::Table;

const USERS: usize = 1000;
const ROWS: u32 = 1_000_000;
/// The rows cover 93 days, and no two share a second, which would let them share their totals.
const INTERVAL: Duration = Duration::from_secs(8);

const PAGES: [&str; 11] = [
    "/",
    "/?range=90d",
    "/users",
    "/users?sort=share&search=7",
    "/users/ID",
    "/usage?from=2000-01-01",
    "/sessions",
    "/network",
    "/settings",
    "/audit",
    "/usage.csv?from=2000-01-01",
];

pub fn measure(context: &Context) -> Result<Findings> {
    context.runtime.block_on(async {
        let server = Server::start().await;
        let store =
            Store::open(&StoreLocation::File(server.directory().join("data/store.db"))).await?;
        let users = add_users(&store).await?;
        add_calls(&store, &users).await?;
        let cookie = format!("remote-llm-admin={}", store.sign_in(ADMIN_TOKEN).await?.expose());

        let (http, mut table) = (server.http(), Table::new(["Page", "First", "Median", "Slowest"]));
        let mut worst = Duration::ZERO;
        for page in PAGES {
            let url = server.url_of(server.admin) + &page.replace("ID", users[0].as_str());
            let mut samples = Vec::new();
            for _ in 0..5 * usize::from(context.options.runs) {
                let started = Instant::now();
                let response = http.get(&url).header("cookie", &cookie).send().await?;
                ensure!(
                    response.status() == 200 && *response.url() == url.parse()?,
                    "{page} was refused"
                );
                response.bytes().await?;
                samples.push(started.elapsed());
            }
            let [median, slowest] =
                [0.5, 1.0].map(|fraction| percentile(samples.clone(), fraction));
            if !page.contains(".csv") {
                worst = worst.max(slowest);
            }
            table.push(
                [format!("`{page}`")].into_iter().chain([samples[0], median, slowest].map(show)),
            );
        }
        let mut findings = Findings::of(table);
        let met = worst < Duration::from_millis(100);
        findings.judge("Admin pages", "under 100 ms", format!("{} at worst", show(worst)), met);
        Ok(findings)
    })
}

async fn add_users(store: &Store) -> Result<Vec<UserId>> {
    let (now, mut users) = (store.now(), Vec::new());
    let earlier = store.clone().with_clock(move || now - INTERVAL * ROWS);
    for number in 0..USERS {
        let allowance =
            Some(Allowance { token_limit: Some(10_000 * number as u64), ..Allowance::default() });
        let (user, token) =
            earlier.create_user(NewUser { name: format!("user-{number}"), allowance }).await?;
        store.authenticate(token.expose()).await?.context("the token was refused")?;
        for project in 0..3 {
            let (id, label) = (SessionId::random(), format!("project-{project}"));
            let running = (project == 0 && number % 5 == 0).then(ChatId::random);
            let info = SessionInfo {
                waiting: None,
                id,
                project: None,
                label,
                running,
                active_at: now,
                disk_bytes: 1 << 28,
            };
            store
                .put_session(&ListedSession {
                    is_job: false,
                    user: user.id.clone(),
                    node: "one".into(),
                    info,
                    model: None,
                })
                .await?;
        }
        users.push(user.id);
    }
    Ok(users)
}

/// Each user calls each of seven models.
async fn add_calls(store: &Store, users: &[UserId]) -> Result<()> {
    let (start, session) = (store.now() - INTERVAL * ROWS, SessionId::random());
    let row = |number: u32| LedgerRow {
        at: start + INTERVAL * number,
        user: users[number as usize % USERS].clone(),
        session: session.clone(),
        model: format!("model-{}", number % 7),
        usage: Usage {
            input: u64::from(number % 3001),
            cache_read: 40_000,
            output: 500,
            ..Usage::default()
        },
    };
    for first in (0..ROWS).step_by(20_000) {
        store.record(&Vec::from_iter((first..first + 20_000).map(row))).await?;
    }
    Ok(())
}
