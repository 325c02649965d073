//! The list of groups, and the page that makes or changes one.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use remote_llm_protocol::http::{ModelInfo, Page};
use remote_llm_store::{Group, GroupId};
use remote_llm_web::PathParameters;

use super::form::Form;
use super::submission::{Submission, finish};
use super::visit::Visit;
use super::{Rendered, allowance, assets, render, rows, show, typed};
use crate::operations::groups::{GroupChange, GroupInfo};
use crate::operations::pins::check_agent;

#[derive(Template)]
#[template(path = "groups.html")]
struct GroupsPage {
    visit: Visit,
    groups: Page<GroupInfo>,
}

#[derive(Template)]
#[template(path = "group.html")]
struct GroupPage {
    visit: Visit,
    form: Form,
    /// None while it is being made.
    group: Option<GroupInfo>,
    pins: Vec<(String, String)>,
}

pub async fn list(mut visit: Visit) -> Rendered {
    let groups = rows(visit.read_query()).page(visit.admin.groups().await?);
    render(StatusCode::OK, &GroupsPage { visit, groups })
}

pub async fn show_new(visit: Visit) -> Rendered {
    let form = visit.form().await?;
    page(visit, None, form).await
}

pub async fn create(Submission(visit, mut form): Submission) -> Rendered {
    if let Some(mut fields) = read(&mut form, &visit.admin.offered_models().await?) {
        fields.provider_group.take_if(|given| given.is_none());
        if let Some(group) = form.attempt("name", visit.admin.create_group(fields).await)? {
            return Ok(Redirect::to(&format!("/groups/{}?done=saved", group.id)).into_response());
        }
    }
    page(visit, None, form).await
}

pub async fn show(visit: Visit, PathParameters(id): PathParameters<GroupId>) -> Rendered {
    let form = visit.form().await?;
    page(visit, Some(&id), form).await
}

pub async fn act(
    PathParameters(id): PathParameters<GroupId>,
    Submission(visit, mut form): Submission,
) -> Rendered {
    let admin = &visit.admin;
    if form.is("action", "delete") {
        admin.delete_group(&id).await?;
        return Ok(Redirect::to("/groups?done=group-deleted").into_response());
    }
    let stored = admin.stored_group(&id).await?;
    fill(&mut form, &stored);
    if let Some(change) = read(&mut form, &admin.offered_models().await?)
        && form.attempt("name", admin.change_group(&id, change, Some(&stored)).await)?.is_some()
    {
        return finish(&visit, &form, |_| false, "saved").await;
    }
    page(visit, Some(&id), form).await
}

fn texts(group: &Group) -> impl Iterator<Item = (&'static str, String)> {
    let own = [
        ("name", group.name.clone()),
        ("provider-group", group.provider_group.clone().unwrap_or_default()),
        ("shared-budget", show::budget(group.cost_limit)),
        ("shared-limit", show::limit(group.token_limit)),
        ("shared-period", show::period(&group.reset_every)),
        ("models", Vec::from_iter(group.models.iter().map(ToString::to_string)).join("\n")),
    ];
    own.into_iter().chain(allowance::texts(&group.member_defaults))
}

fn fill(form: &mut Form, group: &Group) {
    texts(group).for_each(|(name, text)| form.fill(name, text));
}

fn read(form: &mut Form, offered: &[ModelInfo]) -> Option<GroupChange> {
    let cost_limit = form.read("shared-budget", typed::optional(typed::budget));
    let token_limit = form.read("shared-limit", typed::optional(typed::tokens));
    let reset_every = form.read("shared-period", typed::period);
    let is_changed = form.is_typed("models");
    let models = form.read("models", |text| {
        let models = typed::models(text)?;
        models.iter().filter(|_| is_changed).try_for_each(|model| check_agent(offered, model))?;
        Ok(models)
    });
    Some(GroupChange {
        member_defaults: Some(allowance::read(form, offered)?),
        name: Some(form.value("name").to_owned()),
        provider_group: Some(form.text("provider-group")),
        cost_limit: Some(cost_limit?),
        token_limit: Some(token_limit?),
        reset_every,
        models: Some(models),
    })
}

async fn page(visit: Visit, id: Option<&GroupId>, mut form: Form) -> Rendered {
    let (admin, mut group) = (&visit.admin, None);
    if let Some(id) = id {
        fill(&mut form, &admin.stored_group(id).await?);
        group = Some(admin.group(id).await?);
    } else {
        texts(&Group::named("")).for_each(|(name, text)| form.suggest(name, text));
    }
    let pins = allowance::pins(admin).await?;
    render(form.status(), &GroupPage { visit, form, group, pins })
}
