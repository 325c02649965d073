//! The admin's pages with 1,000 users in 50 groups, their 3,000 sessions and a million ledger rows.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{ChatId, Dollars, SessionId, Usage};
use remote_llm_store::{
    Attribution, Group, GroupId, LedgerRow, ListedSession, Price, Store, StoreLocation,
    TokenRequest, User, UserId,
};
use remote_llm_tests::{ADMIN_TOKEN, Server};

use crate::Context;
use crate::findings::Findings;
use crate::measure::{percentile, show};
use crate::table::Table;

const USERS: usize = 1000;
const GROUPS: usize = 50;
const ROWS: u32 = 1_000_000;
/// The rows cover 93 days, and no two share a second, which would let them share their totals.
const INTERVAL: Duration = Duration::from_secs(8);

const PAGES: [&str; 13] = [
    "/",
    "/?range=90d",
    "/users",
    "/users?sort=share&search=7",
    "/users/ID",
    "/groups",
    "/groups/GROUP",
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
        let groups = add_groups(&store).await?;
        let users = add_users(&store, &groups).await?;
        add_calls(&store, &users, &groups).await?;
        let cookie = store.sign_in(store.proof_of(ADMIN_TOKEN).await?).await?;
        let cookie = format!("remote-llm-admin={}", cookie.expose());

        let (http, mut table) = (server.http(), Table::new(["Page", "First", "Median", "Slowest"]));
        let mut worst = Duration::ZERO;
        for page in PAGES {
            let path = page.replace("ID", users[0].as_str()).replace("GROUP", groups[0].as_str());
            let url = server.url_of(server.admin) + &path;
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

async fn add_groups(store: &Store) -> Result<Vec<GroupId>> {
    let mut groups = Vec::new();
    for number in 0..GROUPS {
        let cost_limit = Some(Dollars::whole(100 * number as u64));
        let group = Group { cost_limit, ..Group::named(&format!("group-{number}")) };
        store.replace_group(&group.id, |_| Ok(Some(group.clone()))).await?;
        groups.push(group.id);
    }
    Ok(groups)
}

async fn add_users(store: &Store, groups: &[GroupId]) -> Result<Vec<UserId>> {
    let (now, mut users) = (store.now(), Vec::new());
    let earlier = store.clone().with_clock(move || now - INTERVAL * ROWS);
    for number in 0..USERS {
        let fill = |user: &mut User| {
            user.allowance.token_limit = Some(10_000 * number as u64);
            user.groups = vec![groups[number % GROUPS].clone()];
        };
        let (user, token) =
            earlier.create_user_with(&format!("user-{number}"), TokenRequest::FIRST, fill).await?;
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
                    is_unfinished_job: false,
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

/// Each user calls each of seven models, in one of 200 projects.
async fn add_calls(store: &Store, users: &[UserId], groups: &[GroupId]) -> Result<()> {
    let (start, session) = (store.now() - INTERVAL * ROWS, SessionId::random());
    let price = Price { input: 3.0, cache_read: 0.3, output: 15.0, ..Price::default() };
    store
        .change_settings(|it| {
            it.prices.extend((0..7).map(|model| (format!("model-{model}"), price)))
        })
        .await?;
    let row = |number: u32| {
        let charged_to = Attribution {
            user: users[number as usize % USERS].clone(),
            model: format!("model-{}", number % 7),
            groups: vec![groups[number as usize % GROUPS].clone()],
            project: Some(format!("project-{}", number % 200)),
        };
        let usage = Usage {
            input: u64::from(number % 3001),
            cache_read: 40_000,
            output: 500,
            ..Usage::default()
        };
        LedgerRow::new(start + INTERVAL * number, session.clone(), charged_to, usage)
    };
    for first in (0..ROWS).step_by(20_000) {
        store.record((first..first + 20_000).map(row).collect()).await?;
    }
    Ok(())
}
