//! What was typed into a page, what the page showed before that, and what is wrong with it.
//!
//! A page is one form, so whichever button is pressed, all of its typing arrives. The form also
//! carries the values that the page started from. A field that still has its starting value takes
//! what is stored now, so a page that was opened earlier undoes nothing.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_web::ApiError;
use url::form_urlencoded;

/// The value of a list's last option, which shows a text field named with this suffix.
const CUSTOM: &str = "-custom";

/// Names the key for typing that a page carries.
pub const SEALED_FORMS: &str = "forms";

/// The fields that the page fills in for itself.
const HIDDEN: [&str; 7] = ["proof", "once", "page", "action", "node", "started", "sealed"];

/// Names the part of the page that a field is in, by the action that saves it.
pub type Parts = fn(&str) -> &'static str;

type Values = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Form {
    values: Values,
    started: Values,
    errors: Vec<(String, String)>,
}

impl Form {
    /// Reads what [`Self::draft`] wrote.
    pub fn from_draft(draft: &str) -> Self {
        Self::new(decode(draft))
    }

    pub fn value(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    /// Nothing for an empty field.
    pub fn text(&self, name: &str) -> Option<String> {
        Some(self.value(name).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.value(name) == value
    }

    pub fn is_among(&self, name: &str, options: &[(impl AsRef<str>, impl AsRef<str>)]) -> bool {
        options.iter().any(|(value, _)| self.is(name, value.as_ref()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn is_typed(&self, name: &str) -> bool {
        self.has(name) && !HIDDEN.contains(&name) && self.value(name) != self.started_with(name)
    }

    pub fn typed(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str).filter(|name| self.is_typed(name))
    }

    pub fn started_with(&self, name: &str) -> &str {
        self.started.get(name).map_or("", String::as_str)
    }

    /// For the page to send back.
    pub fn started(&self) -> String {
        encode(self.started.iter().filter(|(_, value)| !value.is_empty()))
    }

    /// The same for a form that is sent twice, and for no other.
    pub fn fingerprint(&self) -> String {
        encode(self.values.iter())
    }

    /// The typing in the fields that are `wanted`, if there is any.
    pub fn draft(&self, wanted: impl Fn(&str) -> bool) -> Option<String> {
        let names = Vec::from_iter(self.typed().filter(|name| wanted(name)));
        let started = encode(names.iter().map(|name| (name, self.started_with(name))));
        let typed = names.iter().map(|name| (*name, self.value(name)));
        (!names.is_empty()).then(|| encode(typed.chain([("started", &*started)])))
    }

    /// What the pressed button asks for. Without a script, Enter presses no visible button: it
    /// then saves the one part that was typed in. `None` means that there is nothing to do.
    pub fn action(&mut self, parts: Parts) -> Option<String> {
        if !self.is("action", "enter") {
            return Some(self.value("action").to_owned());
        }
        let mut actions = BTreeSet::from_iter(self.typed().map(parts));
        if actions.len() > 1 {
            let first = self.typed().next()?.to_owned();
            let doubt = Failure::invalid("several parts of this page are changed")
                .hint("press the button of each one to save it");
            self.reject(&first, &doubt);
            return None;
        }
        actions.pop_first().map(str::to_owned)
    }

    pub fn error(&self, name: &str) -> Option<&str> {
        self.errors.iter().find(|(field, _)| field == name).map(|(_, message)| message.as_str())
    }

    /// The field to put the cursor in.
    pub fn is_first_error(&self, name: &str) -> bool {
        self.errors.first().is_some_and(|(field, _)| field == name)
    }

    pub fn is_sound(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn status(&self) -> StatusCode {
        if self.is_sound() { StatusCode::OK } else { StatusCode::BAD_REQUEST }
    }

    /// Shows a stored value, unless something was typed in its place. If the stored one has
    /// changed as well, that is an error, and the next save replaces it.
    pub fn fill(&mut self, name: &str, stored: impl ToString) {
        let stored = stored.to_string();
        if !self.is_typed(name) {
            self.set(name, &stored);
        } else if stored != self.started_with(name) && stored != self.value(name) {
            let change = match stored.as_str() {
                "" => "cleared this".to_owned(),
                stored => format!("changed this to {stored}"),
            };
            let clash = Failure::invalid(format!("someone {change} after the page was opened"));
            self.reject(name, &clash.hint("save again to replace that"));
        }
        self.started.insert(name.to_owned(), stored);
    }

    /// Shows a value that is only a suggestion, unless the field has one.
    pub fn suggest(&mut self, name: &str, value: impl ToString) {
        if !self.has(name) {
            self.fill(name, value);
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(name.to_owned(), value.to_owned());
    }

    /// `None` means that the field now has an error.
    pub fn read<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, Failure>,
    ) -> Option<T> {
        parse(self.value(name).trim()).map_err(|failure| self.reject(name, &failure)).ok()
    }

    /// Raises `doubt` at the field, unless it was already raised about the same value.
    pub fn question(&mut self, name: &str, doubt: &Failure) {
        let value = self.value(name).to_owned();
        if self.started.insert(format!("{name}?"), value.clone()) != Some(value) {
            self.reject(name, doubt);
        }
    }

    /// Shows at a field that an operation refused its input. Other failures are passed on.
    pub fn attempt<T>(
        &mut self,
        name: &str,
        result: Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        match result {
            Err(failure)
                if matches!(failure.kind, FailureKind::Invalid | FailureKind::Conflict) =>
            {
                self.reject(name, &failure);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn reject(&mut self, name: &str, failure: &Failure) {
        let sentences = [Some(&failure.message), failure.hint.as_ref()].into_iter().flatten();
        let message = Vec::from_iter(sentences.map(|text| super::show::sentence(text))).join(" ");
        self.errors.push((name.to_owned(), message));
    }

    /// A list and its field for a custom value become one value.
    fn new(sent: Values) -> Self {
        let own = sent.iter().filter(|(name, _)| !name.ends_with(CUSTOM));
        let values = own.map(|(name, value)| {
            let custom = sent.get(&format!("{name}{CUSTOM}")).filter(|_| value == CUSTOM);
            (name.clone(), custom.unwrap_or(value).replace("\r\n", "\n"))
        });
        let started = sent.get("started").map(|started| decode(started)).unwrap_or_default();
        Self { values: values.collect(), started, errors: Vec::new() }
    }
}

fn encode(pairs: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn decode(text: &str) -> Values {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let site = request.headers().get("sec-fetch-site");
        if site.is_some_and(|site| site != "same-origin") {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "this form came from another site"));
        }
        let parsed = axum::Form::from_request(request, state).await;
        let axum::Form(values) =
            parsed.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;
        Ok(Self::new(values))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_merges_what_was_typed_with_what_was_stored_meanwhile() {
        for (started, sent, stored, shown, clashes) in [
            ("1", "1", "2", "2", false),
            ("1", "3", "1", "3", false),
            ("1", "", "1", "", false),
            ("1", "2", "2", "2", false),
            ("1", "3", "2", "3", true),
            ("", "3", "2", "3", true),
            ("1", "3", "", "3", true),
        ] {
            let mut form = Form::from_draft(&format!("limit={sent}&started=limit%3D{started}"));
            form.fill("limit", stored);
            assert_eq!((form.value("limit"), !form.is_sound()), (shown, clashes));
            assert_eq!(form.started_with("limit"), stored);
        }
    }
}
