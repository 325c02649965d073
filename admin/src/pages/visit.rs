//! A request from a signed-in browser, and the addresses and drafts that lead back to its page.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::{Timestamp, ZonedDateTime};
use remote_llm_protocol::{Failure, Secret, figures, random_hex};
use remote_llm_store::{Authority, Role, Settings, Store, seal};
use remote_llm_web::ApiError;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::form::Form;
use super::show;
use crate::{Admin, roles};

pub const COOKIE_NAME: &str = "remote-llm-admin";

/// A link can only choose among these, so it cannot put words of its own on a page.
const NOTICES: [(&str, &str); 12] = [
    ("group-deleted", "The group is deleted."),
    ("saved", "Saved."),
    ("topped-up", "The top-up holds until this period ends."),
    ("disabled", "The user is disabled, and their connections are closing."),
    ("enabled", "The user is enabled."),
    ("revoked", "The token is revoked."),
    ("user-deleted", "The user is deleted."),
    ("stopping", "The session is stopping."),
    ("deleting", "The session is being deleted."),
    ("taken-back", "The top-up is taken back."),
    ("session-gone", "That session is already gone."),
    ("proxy-removed", "The proxy is removed."),
];
const WARNINGS: [(&str, &str); 2] = [
    ("nothing", "Your sign-in had ended, so nothing was changed. Try again."),
    ("misread", "This page does not know a value in its address, so it shows its usual view."),
];

/// What every page needs.
#[derive(Clone)]
pub struct Visit {
    pub admin: Admin,
    pub authority: Authority,
    pub settings: Arc<Settings>,
    pub now: Timestamp,
    pub cookie: Secret,
    uri: Uri,
    misread: bool,
}

impl Visit {
    /// `None` without a valid sign-in.
    pub async fn of(parts: &Parts, admin: &Admin) -> Result<Option<Self>, Failure> {
        let cookie = remote_llm_web::cookie(&parts.headers, COOKIE_NAME).unwrap_or_default();
        let Some(authority) = admin.store.signed_in(cookie).await? else { return Ok(None) };
        Ok(Some(Self {
            admin: admin.acting_as(&authority),
            authority,
            settings: admin.store.settings().await?,
            now: admin.store.now(),
            cookie: Secret::new(cookie),
            uri: parts.uri.clone(),
            misread: false,
        }))
    }

    /// An address that was edited or cut short gives the defaults, and the page says so.
    pub fn read_query<T: DeserializeOwned + Default>(&mut self) -> T {
        let read = Query::try_from_uri(&self.uri);
        self.misread |= read.is_err();
        read.map(|Query(query)| query).unwrap_or_default()
    }

    /// An empty form, or one with the typing that the address carries.
    pub async fn form(&self) -> Result<Form, Failure> {
        let record = self.admin.store.form(&self.parameter("draft")).await?;
        let draft = record.and_then(|record| seal::open(&self.cookie, &record.sealed?));
        Ok(draft.map(|draft| Form::from_draft(&draft)).unwrap_or_default())
    }

    /// The page that sent `form`, with the typing in the fields that are `unsaved`.
    pub async fn return_address(
        &self,
        form: &Form,
        unsaved: impl Fn(&str) -> bool,
    ) -> Result<String, Failure> {
        with_draft(&self.admin.store, &self.cookie, form.value("page"), form.draft(unsaved)).await
    }

    /// Tells this showing of a form from any other.
    pub fn once(&self) -> String {
        random_hex::<16>()
    }

    /// For each form to send back. Another site cannot read the cookie, so it cannot know this.
    pub fn proof(&self) -> String {
        blake3::Hash::from(blake3::derive_key("remote-llm form", self.cookie.expose().as_bytes()))
            .to_string()
    }

    /// Its tone and its text.
    pub fn notice(&self) -> Option<(&'static str, &'static str)> {
        let done = if self.misread { "misread".to_owned() } else { self.parameter("done") };
        let find = |notices: &[(&str, &'static str)], tone| {
            notices.iter().find(|(key, _)| *key == done).map(|(_, text)| (tone, *text))
        };
        find(&NOTICES, "good").or(find(&WARNINGS, "warn"))
    }

    pub fn is_admin(&self) -> bool {
        self.authority.role == Role::Admin
    }

    pub fn is_in(&self, section: &str) -> bool {
        self.uri.path().split('/').nth(1) == section.strip_prefix('/')
    }

    pub fn parameter(&self, name: &str) -> String {
        self.query().find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
    }

    pub fn has_parameter(&self, name: &str, value: &str) -> bool {
        self.parameter(name) == value
    }

    /// This page with its filter, order and place in the list.
    pub fn here(&self) -> String {
        self.without(&[])
    }

    /// This page from another place in its list, or from the start.
    pub fn at_cursor(&self, cursor: Option<&String>) -> String {
        let start = self.without(&["cursor"]);
        cursor.map(|cursor| with_parameter(&start, "cursor", cursor)).unwrap_or(start)
    }

    /// The start of this page's list in another order.
    pub fn sorted(&self, order: &str) -> String {
        with_parameter(&self.without(&["cursor", "sort"]), "sort", order)
    }

    pub fn local(&self, time: &Timestamp) -> ZonedDateTime {
        time.to_zoned_datetime(self.settings.time_zone.clone())
    }

    pub fn time(&self, time: &Timestamp) -> String {
        show::time(&self.local(time), &self.local(&self.now))
    }

    pub fn ago(&self, time: &Timestamp) -> String {
        figures::ago(self.now.duration_since(*time))
    }

    fn without(&self, names: &[&str]) -> String {
        let passing = |name: &str| names.contains(&name) || matches!(name, "done" | "draft");
        let kept = self.query().filter(|(name, _)| !passing(name));
        kept.fold(self.uri.path().to_owned(), |address, (name, value)| {
            with_parameter(&address, &name, &value)
        })
    }

    fn query(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes())
    }
}

impl FromRequestParts<Admin> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Response> {
        let visit = Self::of(parts, admin).await;
        let visit =
            visit.map_err(|failure| ApiError::from(failure).into_response())?.ok_or_else(|| {
                let wanted = parts.uri.path_and_query().map_or("/", |wanted| wanted.as_str());
                Redirect::to(&sign_in_address(wanted)).into_response()
            })?;
        match roles::check(visit.authority.role, parts) {
            Ok(()) => Ok(visit),
            Err(_) if parts.uri.path() == "/" => Err(Redirect::to("/usage").into_response()),
            Err(refusal) => Err(refusal.into_response()),
        }
    }
}

pub fn sign_in_address(next: &str) -> String {
    match own_page(next) {
        "/" => "/sign-in".to_owned(),
        next => with_parameter("/sign-in", "next", next),
    }
}

pub fn with_parameter(address: &str, name: &str, value: &str) -> String {
    let pair = form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish();
    format!("{address}{}{pair}", if address.contains('?') { '&' } else { '?' })
}

/// An address of `page` at which the browser with this cookie finds the draft.
pub async fn with_draft(
    store: &Store,
    cookie: &Secret,
    page: &str,
    draft: Option<String>,
) -> Result<String, Failure> {
    let Some(draft) = draft else { return Ok(own_page(page).to_owned()) };
    let key = random_hex::<16>();
    store.keep_form(&key, seal::seal(cookie, &draft)).await?;
    Ok(with_parameter(own_page(page), "draft", &key))
}

/// Browsers read `//host` and `/\host` as another site, and drop tabs and line breaks first.
pub fn own_page(address: &str) -> &str {
    let plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if plain && address.starts_with('/') && !address.starts_with("//") { address } else { "/" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_leads_only_to_our_own_pages() {
        assert_eq!(own_page("/users?search=a"), "/users?search=a");
        for foreign in ["", "https://a.test", "//a.test", "/\\a.test", "/\t/a.test"] {
            assert_eq!(own_page(foreign), "/");
        }
    }
}
