//! One user's page and its forms.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use remote_llm_protocol::FailureKind;
use remote_llm_protocol::http::Page;
use remote_llm_store::{User, UserId};
use remote_llm_web::tokens::{self, TokenInfo};
use remote_llm_web::usage::{self, Report};
use remote_llm_web::{Paging, PathParameters};

use super::form::Form;
use super::submission::{Submission, finish};
use super::users::token_page;
use super::visit::Visit;
use super::{Rendered, allowance, assets, render, show, typed, unknown_action};
use crate::operations::users::{Limit, TopUpChange, UserChange, UserInfo};

const PERIODS_PER_PAGE: usize = 12;

#[derive(Template)]
#[template(path = "user.html")]
struct UserPage {
    visit: Visit,
    form: Form,
    user: UserInfo,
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
        "save" => {
            fill(&mut form, &user);
            match allowance::read_user(&mut form, &admin.offered_models().await?) {
                Some(change) => form
                    .attempt("name", admin.change_user(&id, change, Some(&user)).await)?
                    .map(|_| "saved"),
                None => None,
            }
        }
        "top-up" | "take-back" => {
            let (change, done) = match action {
                "top-up" => (form.read(part, typed::tokens).map(TopUpChange::Add), "topped-up"),
                _ => (
                    form.read(part, typed::optional(typed::tokens)).map(TopUpChange::TakeBack),
                    "taken-back",
                ),
            };
            match change {
                Some(change) => form.attempt(part, admin.top_up(&id, change).await)?.map(|_| done),
                None => None,
            }
        }
        "add-token" => {
            let issued = tokens::issue(&admin.store, None, &id, form.value("token-name")).await;
            token = form.attempt("token-name", issued)?;
            None
        }
        "rotate" => {
            token = Some(admin.rotate_tokens(&id).await?);
            None
        }
        "revoke" => match tokens::revoke(&admin.store, None, &id, &subject.parse()?).await {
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

fn part_of(field: &str) -> &'static str {
    match field {
        "top-up" => "top-up",
        "token-name" => "add-token",
        _ => "save",
    }
}

fn fill(form: &mut Form, user: &User) {
    form.fill("name", &user.name);
    allowance::fill(form, &user.allowance);
}

async fn page(mut visit: Visit, id: &UserId, mut form: Form) -> Rendered {
    let paging = Paging { limit: Some(PERIODS_PER_PAGE), ..visit.read_query() };
    let admin = &visit.admin;
    fill(&mut form, &admin.stored_user(id).await?);
    let (user, pins) = (admin.user(id).await?, allowance::pins(admin).await?);
    let tokens = tokens::list(&admin.store, id).await?;
    let periods = usage::history(&admin.store, id, paging).await?;
    render(form.status(), &UserPage { visit, form, user, pins, tokens, periods })
}

impl UserPage {
    /// Whether the user will meet the account's limit before their own, or has met it.
    fn is_bound_by_account(&self) -> bool {
        match self.user.stopped_by {
            Some(limit) => limit == Limit::Account,
            None => self.user.account.is_tighter_than(&self.user.standing),
        }
    }
}
