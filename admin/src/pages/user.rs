//! One user's page and its forms.

use std::sync::Arc;

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use jiff::SignedDuration;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Dollars, Failure, FailureKind};
use remote_llm_store::{Group, GroupId, Scope, TokenKind, TokenRequest, User, UserId};
use remote_llm_web::tokens::{self, TokenInfo};
use remote_llm_web::usage::{self, Report};
use remote_llm_web::{Paging, PathParameters};

use super::form::Form;
use super::submission::{Submission, finish};
use super::users::token_page;
use super::visit::Visit;
use super::{Rendered, allowance, assets, render, show, typed, unknown_action};
use crate::operations::user_list::UserInfo;
use crate::operations::users::{TopUpChange, UserChange};

const PERIODS_PER_PAGE: usize = 12;
const ROLES: [(&str, &str); 3] =
    [("user", "User"), ("viewer", "Viewer: also sees everyone’s usage"), ("admin", "Admin")];

#[derive(Template)]
#[template(path = "user.html")]
struct UserPage {
    visit: Visit,
    form: Form,
    user: UserInfo,
    /// Each with whether it follows the identity provider.
    groups: Vec<(Arc<Group>, bool)>,
    /// The ids and names of the groups that the user is not in.
    other_groups: Vec<(String, String)>,
    pins: Vec<(String, String)>,
    tokens: Vec<TokenInfo>,
    periods: Page<Report>,
}

pub async fn show(visit: Visit, PathParameters(id): PathParameters<UserId>) -> Rendered {
    let form = visit.form().await?;
    page(visit, &id, form).await
}

pub async fn act(
    PathParameters(id): PathParameters<UserId>,
    Submission(visit, mut form): Submission,
) -> Rendered {
    let Some(action) = form.action(part_of) else { return page(visit, &id, form).await };
    let (admin, user) = (&visit.admin, visit.admin.stored_user(&id).await?);
    let (action, subject) = action.split_once(':').unwrap_or((&action, ""));
    let part = if action == "take-back" { "top-up" } else { action };
    let unsaved = |field: &str| part_of(field) != part;
    let mut token = None;
    let done = match action {
        "save" => save(&visit, &mut form, &user).await?.then_some("saved"),
        "top-up" | "take-back" => top_up(&visit, &mut form, &id, action == "top-up").await?,
        "join" | "leave" => {
            let group: GroupId =
                if action == "join" { form.value("group") } else { subject }.parse()?;
            let mut groups = admin.user(&id).await?.groups;
            groups.retain(|held| *held != group);
            groups.extend((action == "join").then_some(group));
            let change = UserChange { groups: Some(groups), ..UserChange::default() };
            form.attempt("group", admin.change_user(&id, change, Some(&user)).await)?
                .map(|_| "saved")
        }
        "add-token" => {
            if let Some(days) = form.read("token-days", typed::optional(typed::days)) {
                let expires_at =
                    days.map(|days| visit.now + SignedDuration::from_hours(24 * i64::from(days)));
                let request = TokenRequest {
                    name: form.value("token-name"),
                    expires_at,
                    ..TokenRequest::FIRST
                };
                let issued = admin.issue_token(&id, request).await;
                token = form.attempt("token-name", issued)?;
            }
            None
        }
        "invite" => {
            token =
                form.attempt("token-name", admin.issue_token(&id, TokenRequest::INVITATION).await)?;
            None
        }
        "rotate" => {
            token = Some(admin.rotate_tokens(&id).await?);
            None
        }
        "revoke" => match admin.revoke_token(&id, &subject.parse()?).await {
            Err(failure) if failure.kind != FailureKind::NotFound => return Err(failure.into()),
            _ => Some("revoked"),
        },
        "disable" | "enable" => {
            let disabled = action == "disable";
            let change = UserChange { disabled: Some(disabled), ..UserChange::default() };
            admin.change_user(&id, change, None).await?;
            Some(if disabled { "disabled" } else { "enabled" })
        }
        "delete" => {
            admin.delete_user(&id).await?;
            return Ok(Redirect::to("/users?done=user-deleted").into_response());
        }
        _ => return unknown_action(),
    };
    if let Some(issued) = token {
        return token_page(
            &visit,
            &user.name,
            &issued.token,
            &visit.return_address(&form, unsaved).await?,
        );
    }
    match done {
        Some(done) => finish(&visit, &form, unsaved, done).await,
        None => page(visit, &id, form).await,
    }
}

async fn save(visit: &Visit, form: &mut Form, user: &User) -> Result<bool, Failure> {
    fill(form, user);
    let role =
        form.read("role", |text| text.parse().map_err(|_| Failure::invalid("choose a role")));
    let email = form.read("email", typed::optional(typed::email));
    let Some(change) = allowance::read_user(form, &visit.admin.offered_models().await?) else {
        return Ok(false);
    };
    let subject = form.is_typed("subject").then(|| form.text("subject"));
    let field = if subject.is_some() && !form.is_typed("name") { "subject" } else { "name" };
    let change = UserChange { role: Some(role), email, subject, ..change };
    Ok(form.attempt(field, visit.admin.change_user(&user.id, change, Some(user)).await)?.is_some())
}

async fn top_up(
    visit: &Visit,
    form: &mut Form,
    id: &UserId,
    adds: bool,
) -> Result<Option<&'static str>, Failure> {
    let counts_tokens = visit.admin.user(id).await?.in_force.token_limit.is_some();
    let change = form.read("top-up", |text| match (adds, text) {
        (true, _) => typed::top_up(text, counts_tokens).map(TopUpChange::Add),
        (false, "") => Ok(TopUpChange::TakeBack(None)),
        (false, _) => typed::top_up(text, counts_tokens).map(Some).map(TopUpChange::TakeBack),
    });
    let Some(change) = change else { return Ok(None) };
    let done = if adds { "topped-up" } else { "taken-back" };
    Ok(form.attempt("top-up", visit.admin.top_up(id, change).await)?.map(|_| done))
}

fn part_of(field: &str) -> &'static str {
    match field {
        "top-up" => "top-up",
        "token-name" | "token-days" => "add-token",
        "group" => "join",
        _ => "save",
    }
}

fn fill(form: &mut Form, user: &User) {
    form.fill("name", &user.name);
    form.fill("role", user.role);
    form.fill("email", user.email.as_deref().unwrap_or_default());
    form.fill("subject", user.link.as_ref().map_or("", |link| &link.subject));
    allowance::fill(form, &user.allowance);
}

async fn page(mut visit: Visit, id: &UserId, mut form: Form) -> Rendered {
    let paging = Paging { limit: Some(PERIODS_PER_PAGE), ..visit.read_query() };
    let admin = &visit.admin;
    let stored = admin.stored_user(id).await?;
    fill(&mut form, &stored);
    let (own, others): (Vec<_>, Vec<_>) =
        admin.store.groups().await?.into_iter().partition(|it| it.has(&stored));
    let groups =
        own.into_iter().map(|group| (group.clone(), !stored.groups.contains(&group.id))).collect();
    let other_groups = Vec::from_iter(others.iter().map(|it| (it.id.to_string(), it.name.clone())));
    other_groups.first().inspect(|(first, _)| form.suggest("group", first));
    let (user, pins) = (admin.user(id).await?, allowance::pins(admin).await?);
    let tokens = tokens::list(&admin.store, id).await?;
    let periods = usage::history(&admin.store, id, paging).await?;
    render(
        form.status(),
        &UserPage { visit, form, user, groups, other_groups, pins, tokens, periods },
    )
}

impl UserPage {
    /// The user's own limits, such as `$50.00 and 2M a month, and a top-up of 500k.`
    fn limits(&self) -> String {
        let user = &self.user;
        let amounts = |cost: Option<Dollars>, tokens: Option<u64>| {
            let amounts = cost
                .map(|it| it.to_string())
                .into_iter()
                .chain(tokens.as_ref().map(show::lossless));
            amounts.reduce(|cost, tokens| format!("{cost} and {tokens}"))
        };
        let Some(limits) = amounts(user.in_force.cost_limit, user.in_force.token_limit) else {
            return String::new();
        };
        let source = if user.cost_limit.is_none() && user.token_limit.is_none() {
            " from a group"
        } else {
            ""
        };
        let top_up = amounts(
            Some(user.cost_top_up).filter(|it| *it > Dollars::ZERO),
            Some(user.top_up).filter(|it| *it > 0),
        );
        let top_up = top_up.map(|top_up| format!(", and a top-up of {top_up}")).unwrap_or_default();
        format!("{limits} {}{source}{top_up}.", show::per(&user.in_force.reset_every))
    }

    fn has_top_up(&self) -> bool {
        self.user.top_up > 0 || self.user.cost_top_up > Dollars::ZERO
    }

    fn top_up_example(&self) -> &'static str {
        if self.user.in_force.cost_limit.is_some() { "$20" } else { "500k" }
    }
}
