//! The fields for limits, a period, a pin and a session cap, which several forms share.

use remote_llm_protocol::http::ModelInfo;
use remote_llm_protocol::{Failure, Model};
use remote_llm_store::Allowance;

use super::form::Form;
use super::{show, typed};
use crate::Admin;
use crate::operations::pins::check_agent;
use crate::operations::users::UserChange;

pub const FIELDS: [&str; 5] = ["budget", "limit", "period", "pin", "cap"];

/// Each field's name, and its text.
pub fn texts(allowance: &Allowance) -> impl Iterator<Item = (&'static str, String)> + use<> {
    FIELDS.into_iter().zip([
        show::budget(allowance.cost_limit),
        show::limit(allowance.token_limit),
        show::period(&allowance.reset_every),
        allowance.pinned_model.as_ref().map(ToString::to_string).unwrap_or_default(),
        allowance.session_cap.map(|cap| cap.to_string()).unwrap_or_default(),
    ])
}

pub fn fill(form: &mut Form, allowance: &Allowance) {
    texts(allowance).for_each(|(name, text)| form.fill(name, text));
}

/// The list of pins, as values and labels.
pub async fn pins(admin: &Admin) -> Result<Vec<(String, String)>, Failure> {
    let mut pins = vec![(String::new(), "Any model".to_owned())];
    for info in admin.offered_models().await? {
        let model = info.model.to_string();
        if pins.iter().all(|(listed, _)| *listed != model) {
            let label =
                if info.problem.is_some() { format!("{model} (not ready)") } else { model.clone() };
            pins.push((model, label));
        }
    }
    Ok(pins)
}

/// Reads every field before it gives up, so that all errors show at once.
pub fn read(form: &mut Form, offered: &[ModelInfo]) -> Option<Allowance> {
    let cost_limit = form.read("budget", typed::optional(typed::budget));
    let token_limit = form.read("limit", typed::optional(typed::tokens));
    let reset_every = form.read("period", typed::period);
    let pinned_model = read_model(form, "pin", offered);
    let session_cap = form.read("cap", typed::optional(typed::session_cap));
    form.is_sound().then_some(Allowance {
        token_limit: token_limit?,
        cost_limit: cost_limit?,
        reset_every: reset_every?,
        pinned_model: pinned_model?,
        session_cap: session_cap?,
    })
}

/// With the field for the name.
pub fn read_user(form: &mut Form, offered: &[ModelInfo]) -> Option<UserChange> {
    let Allowance { pinned_model, token_limit, cost_limit, reset_every, session_cap } =
        read(form, offered)?;
    Some(UserChange {
        name: Some(form.value("name").to_owned()),
        cost_limit: Some(cost_limit),
        pinned_model: Some(pinned_model),
        token_limit: Some(token_limit),
        reset_every: Some(reset_every),
        session_cap: Some(session_cap),
        ..UserChange::default()
    })
}

/// Only its provider knows all of an agent's models, so an id that is not offered is a question.
pub fn read_model(form: &mut Form, field: &str, offered: &[ModelInfo]) -> Option<Option<Model>> {
    let model = form.read(field, typed::optional(typed::model))?;
    if let Some(model) = model.as_ref().filter(|_| form.is_typed(field)) {
        form.read(field, |_| check_agent(offered, model))?;
        if offered.iter().all(|info| info.model != *model) {
            let doubt = Failure::invalid(format!("no gateway lists {model}"))
                .hint("if its provider knows that id, send the form again");
            form.question(field, &doubt);
        }
    }
    Some(model)
}
