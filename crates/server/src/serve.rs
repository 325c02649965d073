//! Runs the chosen services until a signal, then drains.

use std::net::SocketAddr;

use axum::routing::get;
use prometheus::Registry;
use remote_llm_admin::AdminSettings;
use remote_llm_api::Authority;
use remote_llm_broker::OutboundClient;
use remote_llm_gateway::Gateway;
use remote_llm_protocol::Failure;
use remote_llm_sign_in::SignIn;
use remote_llm_store::StoreLocation;
use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::system::uname;
use tokio::signal::unix::{SignalKind, signal};

use crate::listener::{self, Listener};
use crate::settings::Settings;
use crate::{Service, chores, doctor, observe, parts, warnings};

pub async fn serve(settings: &Settings, services: &[Service]) -> Result<(), Failure> {
    let failed = |error: std::io::Error| Failure::because("could not listen for signals", &error);
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    allow_many_sockets();
    for Failure { message, hint, .. } in warnings::of(settings) {
        tracing::warn!(hint, "{message}");
    }

    let tls = settings.tls.as_ref().map(listener::acceptor).transpose()?;
    let bind = async |service, name, address| match services.contains(&service) {
        true => Listener::bind(name, address, tls.clone()).await.map(Some),
        false => Ok(None),
    };
    let gateway_listener = bind(Service::Gateway, "gateway", settings.gateway_address).await?;
    let admin_listener = bind(Service::Admin, "admin", settings.admin_address).await?;
    let api_listener = bind(Service::Api, "api", settings.api_address).await?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let address = gateway_listener.as_ref().map_or(settings.gateway_address, Listener::address);
    let public_url = settings.public_url.clone().unwrap_or_else(|| format!("{scheme}://{address}"));

    let (store, registry) = (settings.open_store().await?, Registry::new());
    if settings.keys.previous.is_some() {
        let records = store.rotate_secrets().await?;
        tracing::info!(records, "all secrets are under SECRET_KEY, so SECRET_KEY_PREVIOUS can go");
    }
    let outbound = OutboundClient::new(store.clone(), settings.outbound_proxy.as_deref())?;
    let sign_in = SignIn::new(store.clone(), settings.oidc.clone(), outbound.clone(), &public_url);
    let public_scheme = if public_url.starts_with("https:") { "https" } else { scheme };
    let with_visitors = |router: axum::Router| match settings.behind_proxy {
        true => router.layer(axum::middleware::map_request(listener::trust_proxy)),
        false => router,
    };
    let (mut gateway, mut checked) = (None, None);
    if gateway_listener.is_some() {
        let node_url = node_url(settings, scheme, address);
        let parts = parts::gateway(settings, &store, node_url, &registry).await?;
        checked = Some(doctor::CheckedGateway {
            node: parts.workspaces.node().to_owned(),
            store: store.clone(),
            agents: parts.agents.clone(),
            launcher: parts.launcher.clone(),
        });
        gateway = Some(Gateway::start(parts, &registry).await?);
    }
    let mut served = Vec::new();
    if let Some(listener) = admin_listener {
        let probe_url = parts::providers(settings)?.1.probe_url().clone();
        if let Some(token) = store.admin_token(settings.admin_token.clone()).await? {
            println!("The admin token, which is not shown again: {}", token.expose());
            println!("Sign in with it at {scheme}://{} and add a user.", listener.address());
        }
        let scheme = if settings.behind_proxy { public_scheme } else { scheme };
        let admin = AdminSettings { public_url: public_url.clone(), probe_url, scheme };
        let router = remote_llm_admin::router(store.clone(), sign_in.clone(), admin);
        served.push((listener, with_visitors(router)));
    }
    if let Some(listener) = api_listener {
        let gateway = match &gateway {
            Some(gateway) => gateway.router(),
            None => remote_llm_api::remote_gateway(
                settings.api_gateway_url.as_ref().unwrap_or(&public_url),
            )?,
        };
        let authority = sign_in
            .issuer()
            .map(|_| Authority { issuer: public_url.clone(), scheme: public_scheme });
        let router = remote_llm_api::router(
            store.clone(),
            gateway,
            remote_llm_gateway::user_api(),
            authority,
        );
        let greeting = "This is remote-llm's user API. openapi.json describes its routes.\n";
        served.push((listener, router.route("/", get(greeting))));
    }
    if let Some((listener, gateway)) = gateway_listener.zip(gateway.as_ref()) {
        let greeting = format!(
            "This is a remote-llm gateway; the admin pages have another address.\n\
             To use it, run: remote-llm login {public_url}\n"
        );
        served.push((
            listener,
            gateway.router().merge(with_visitors(sign_in.routes())).route("/", get(greeting)),
        ));
    }
    for (listener, router) in served {
        tokio::spawn(listener.serve(observe::observed(router, registry.clone())));
    }

    let beside_the_gateway = async {
        match &checked {
            Some(gateway) => {
                let chores = chores::run(settings, &store, &sign_in, &outbound);
                tokio::join!(doctor::answer_requests(settings, gateway), chores);
            }
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = signalled() => {}
        () = beside_the_gateway => {}
    }
    if let Some(gateway) = gateway {
        tracing::info!("draining: running turns may finish; a second signal interrupts them");
        let deadline = async { drop(tokio::time::timeout(settings.drain_time, signalled()).await) };
        gateway.drain(deadline).await;
    }
    tracing::info!("stopped");
    Ok(())
}

/// A gateway on Redis may be one of several, so it always tells the others where it is.
fn node_url(settings: &Settings, scheme: &str, address: SocketAddr) -> Option<String> {
    let own = || match address.ip().is_unspecified() {
        true => format!("{scheme}://{}:{}", uname().nodename().to_string_lossy(), address.port()),
        false => format!("{scheme}://{address}"),
    };
    settings
        .node_url
        .clone()
        .or_else(|| matches!(settings.store, StoreLocation::Redis(_)).then(own))
}

/// The usual soft limit of 1,024 open files is less than a team's idle sockets.
fn allow_many_sockets() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
}
