//! The list of users, and making one.

use askama::Template;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::sign_in::INVITATION_PREFIX;
use remote_llm_store::TokenRequest;

use super::form::Form;
use super::submission::Submission;
use super::visit::Visit;
use super::{Rendered, allowance, assets, render, rows, show};
use crate::operations::user_list::{UserInfo, UserOrder, UserQuery};

const ORDERS: [(UserOrder, &str, &str); 4] = [
    (UserOrder::Name, "name", "By name"),
    (UserOrder::Used, "used", "Most used"),
    (UserOrder::Cost, "cost", "Most spent"),
    (UserOrder::Share, "share", "Nearest limit"),
];

#[derive(Template)]
#[template(path = "users.html")]
struct UsersPage {
    visit: Visit,
    query: UserQuery,
    users: Page<UserInfo>,
    /// The name of the group whose members alone are shown.
    group: Option<String>,
}

#[derive(Template)]
#[template(path = "new_user.html")]
struct NewUserPage {
    visit: Visit,
    form: Form,
    pins: Vec<(String, String)>,
}

/// The only page that ever holds a token.
#[derive(Template)]
#[template(path = "token.html")]
struct TokenPage<'a> {
    visit: &'a Visit,
    /// Where Done leads.
    next: &'a str,
    name: &'a str,
    /// The id, label and text of each thing to copy.
    secrets: [(&'a str, &'a str, &'a str); 2],
    is_invitation: bool,
}

pub async fn list(mut visit: Visit) -> Rendered {
    let (query, paging): (UserQuery, _) = (visit.read_query(), visit.read_query());
    let users = rows(paging).page(visit.admin.users(&query).await?);
    let groups = visit.admin.store.groups().await?;
    let group =
        groups.iter().find(|it| Some(&it.id) == query.group.as_ref()).map(|it| it.name.clone());
    render(StatusCode::OK, &UsersPage { visit, query, users, group })
}

pub async fn show_new(visit: Visit) -> Rendered {
    let form = visit.form().await?;
    new_user_page(visit, form).await
}

pub async fn create(Submission(visit, mut form): Submission) -> Rendered {
    let first =
        if form.is("action", "invite") { TokenRequest::INVITATION } else { TokenRequest::FIRST };
    if let Some(fields) = allowance::read_user(&mut form, &visit.admin.offered_models().await?)
        && let Some(created) = form.attempt("name", visit.admin.create_user(fields, first).await)?
    {
        let next = format!("/users/{}", created.user.id);
        return token_page(&visit, &created.user.name, &created.token, &next);
    }
    new_user_page(visit, form).await
}

pub fn token_page(visit: &Visit, name: &str, token: &str, next: &str) -> Rendered {
    let url = visit.admin.settings.public_url.trim_end_matches('/');
    // A shell takes the brackets of an IPv6 address for a pattern.
    let quote = if url.contains('[') { "\"" } else { "" };
    let login = format!("remote-llm login {quote}{url}{quote} --token {token}");
    let is_invitation = token.starts_with(INVITATION_PREFIX);
    let alone = match is_invitation {
        true => "Invitation alone, for the editor",
        false => "Token alone, for GATEWAY_TOKEN or the editor",
    };
    let secrets = [("login", "Login line", &*login), ("token", alone, token)];
    render(StatusCode::OK, &TokenPage { visit, next, name, secrets, is_invitation })
}

async fn new_user_page(visit: Visit, mut form: Form) -> Rendered {
    allowance::texts(&visit.settings.new_users).for_each(|(name, text)| form.suggest(name, text));
    let pins = allowance::pins(&visit.admin).await?;
    render(form.status(), &NewUserPage { visit, form, pins })
}
