use askama::Template;
use remote_llm_protocol::Failure;
use remote_llm_store::{Settings, Switch};

use super::form::Form;
use super::submission::{Submission, finish};
use super::visit::Visit;
use super::{Rendered, assets, password, render, typed, unknown_action};
use crate::operations::proxy::{Proxy, ProxyTest};
use crate::operations::settings::SettingsFields;

#[derive(Template)]
#[template(path = "network.html")]
struct NetworkPage {
    visit: Visit,
    form: Form,
    test: Option<ProxyTest>,
    /// The gateway's `OUTBOUND_PROXY`.
    fallback: Option<String>,
}

pub async fn show(visit: Visit) -> Rendered {
    let form = visit.form().await?;
    page(visit, form, None).await
}

pub async fn act(Submission(visit, mut form): Submission) -> Rendered {
    let Some(action) = form.action(part_of) else { return page(visit, form, None).await };
    let (admin, settings, mut test) = (&visit.admin, &*visit.settings, None);
    let proxy = |form: &Form| Proxy { url: Some(form.value("proxy").to_owned()) };
    match action.as_str() {
        "test-proxy" => {
            let tested = admin.test_proxy(proxy(&form)).await;
            test = form.attempt("proxy", tested)?;
        }
        "save-proxy" | "remove-proxy" => {
            let removes = action == "remove-proxy";
            if removes {
                form.set("proxy", "");
            }
            fill_proxy(&mut form, settings);
            if form.is_sound() {
                let saved = admin.set_proxy(proxy(&form), Some(settings)).await;
                if form.attempt("proxy", saved)?.is_some() {
                    let done = if removes { "proxy-removed" } else { "saved" };
                    return finish(&visit, &form, |field| field != "proxy", done).await;
                }
            }
        }
        "save-access" => {
            fill_access(&mut form, settings);
            if let Some(change) = read_access(&mut form).filter(|_| form.is_sound())
                && form
                    .attempt("hosts", admin.change_settings(change, Some(settings)).await)?
                    .is_some()
            {
                return finish(&visit, &form, |field| field == "proxy", "saved").await;
            }
        }
        _ => return unknown_action(),
    }
    page(visit, form, test).await
}

fn part_of(field: &str) -> &'static str {
    if field == "proxy" { "save-proxy" } else { "save-access" }
}

fn fill_proxy(form: &mut Form, settings: &Settings) {
    form.fill("proxy", settings.proxy.as_ref().map(ToString::to_string).unwrap_or_default());
}

fn fill_access(form: &mut Form, settings: &Settings) {
    let hosts = Vec::from_iter(settings.allowed_hosts.iter().map(ToString::to_string));
    form.fill("policy", settings.network_policy);
    form.fill("hosts", hosts.join("\n"));
    form.fill("tools", if settings.provider_tools { "on" } else { "off" });
    for switch in Switch::ALL {
        let is_off = settings.turned_off.contains(switch);
        form.fill(&switch.to_string(), if is_off { "off" } else { "on" });
    }
}

fn read_access(form: &mut Form) -> Option<SettingsFields> {
    let policy = |text: &str| text.parse().map_err(|_| Failure::invalid("choose a policy"));
    let is_off = |switch: &Switch| form.value(&switch.to_string()) == "off";
    Some(SettingsFields {
        turned_off: Some(Switch::ALL.iter().copied().filter(is_off).collect()),
        network_policy: Some(form.read("policy", policy)?),
        allowed_hosts: Some(form.read("hosts", typed::hosts)?),
        provider_tools: Some(form.value("tools") == "on"),
        ..SettingsFields::default()
    })
}

async fn page(mut visit: Visit, mut form: Form, test: Option<ProxyTest>) -> Rendered {
    visit.settings = visit.admin.store.settings().await?;
    fill_proxy(&mut form, &visit.settings);
    fill_access(&mut form, &visit.settings);
    password::hide(&visit.admin.store, &mut form);
    let fallback = visit.admin.live_nodes().await?.into_iter().find_map(|node| node.outbound_proxy);
    render(form.status(), &NetworkPage { visit, form, test, fallback })
}
