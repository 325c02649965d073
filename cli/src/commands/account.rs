//! `login`, `logout` and `status`.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use remote_llm_client::{GatewayUrl, Http, Login, Logins, Setup, SignIn};
use remote_llm_protocol::sign_in::DeviceCode;
use remote_llm_protocol::{Failure, Secret};
use remote_llm_sync::writeback::WriteBack;
use serde_json::json;

use crate::input;
use crate::output::{self, Exit};
use crate::text::one_line;
use crate::view::{figures, notices, wrap};

pub async fn login(setup: &Setup, url: Option<String>) -> Result<Exit, Failure> {
    let mut logins = Logins::load(&setup.state)?;
    let gateway = named_gateway(setup, url, &logins)?;
    let sign_in = logins.sign_in(gateway.clone(), setup.options.ca_cert.clone())?;
    let token = match setup.options.token.as_ref().filter(|it| !is_for_another(it, &gateway)) {
        Some(token) => Secret::new(token),
        None => ask_user(&sign_in, &gateway).await?,
    };
    if token.expose().trim().is_empty() {
        return Err(Failure::invalid("no token was given").hint("your admin makes one for you"));
    }
    if token.expose().trim().starts_with("rllm_admin_") {
        return Err(Failure::invalid("that is the admin token, which opens only the admin pages")
            .hint(
                "add a user there, or with `remote-llm-server user add NAME`, and use its token",
            ));
    }
    let token = sign_in.token_for(token).await?;
    let login: Login =
        logins.resolve(Some(gateway.clone()), Some(token), setup.options.ca_cert.clone())?;
    let me = Http::new(&login)?.me().await?;
    logins.save(login)?;
    output::lines([
        format!("Logged in to {gateway} as {}.", one_line(&me.name)),
        "Now run `remote-llm` in a project.".to_owned(),
    ])
}

pub fn logout(setup: &Setup, url: Option<String>) -> Result<Exit, Failure> {
    let mut logins = Logins::load(&setup.state)?;
    let gateway = named_gateway(setup, url, &logins)?;
    output::lines([if logins.remove(&gateway)? {
        format!("Forgot the token for {gateway}. It stays valid until it is revoked there.")
    } else {
        format!("No token was saved for {gateway}.")
    }])
}

pub async fn status(setup: &Setup) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let (me, models, mut sessions) = tokio::try_join!(http.me(), http.models(), http.sessions())?;
    let mut offered = project.offered(&sessions);
    offered.retain(|offered| offered.files > 0);
    sessions.retain(|session| session.project.as_ref() == Some(&project.key));
    let model = models.into_iter().find(|model| model.default).map(|model| model.model);
    let waiting = WriteBack::open(&project.root, &project.state_directory)?.waiting_files()?;
    if setup.options.json {
        return output::json(&json!({
            "gateway": http.gateway(), "me": me, "model": model, "sessions": sessions,
            "project": project.root.to_string_lossy(), "projectKey": project.key, "waitingFiles": waiting,
            "offered": offered,
        }));
    }
    let pinned = if me.pinned_model.is_some() { " (pinned by your admin)" } else { "" };
    let model = model.map_or("none is ready".to_owned(), |model| format!("{model}{pinned}"));
    let mut rows = vec![
        ("Gateway", http.gateway().to_string()),
        ("User", me.name.clone()),
        ("Model", model),
        ("Usage", notices::allowance(&me)),
        ("Project", project.root.display().to_string()),
    ];
    rows.extend((!me.groups.is_empty()).then(|| ("Groups", me.groups.join(", "))));
    let recorded = "your admin has the commands that agents run recorded";
    rows.extend(me.records_commands.then(|| ("Audit", recorded.to_owned())));
    let running = sessions.iter().filter_map(|session| session.running.as_ref());
    rows.extend(
        running.map(|chat| ("Running", format!("chat {chat}; `remote-llm attach` follows it"))),
    );
    if waiting > 0 {
        let files = figures::count(waiting, "file");
        rows.push(("Waiting", format!("changes to {files}; see `remote-llm diff` and `apply`")));
    }
    rows.extend(super::fetch::status_rows(&offered));
    output::lines(wrap::labelled(
        rows.into_iter().map(|(name, value)| (name, one_line(&value).into())),
    ))
}

/// A token on standard input is taken as it is, so a script needs no browser.
async fn ask_user(sign_in: &SignIn, gateway: &GatewayUrl) -> Result<Secret, Failure> {
    let label = format!("Token for {gateway}");
    let piped = match std::io::stdin().is_terminal() {
        true => None,
        false => tokio::select! {
            piped = input::secret(&label) => Some(piped?),
            Some(token) = beside_a_silent_pipe(sign_in) => return token,
        },
    };
    if let Some(token) = piped.clone().filter(|token| !token.expose().trim().is_empty()) {
        return Ok(token);
    }
    match (sign_in.start().await?, piped) {
        (Some(code), _) => in_browser(sign_in, &code).await,
        (None, Some(nothing)) => Ok(nothing),
        (None, None) => input::secret(&label).await,
    }
}

/// Some terminals and launchers give a program a pipe on which nothing ever comes.
async fn beside_a_silent_pipe(sign_in: &SignIn) -> Option<Result<Secret, Failure>> {
    tokio::time::sleep(Duration::from_secs(2)).await;
    Some(in_browser(sign_in, &sign_in.start().await.ok()??).await)
}

async fn in_browser(sign_in: &SignIn, code: &DeviceCode) -> Result<Secret, Failure> {
    let (page, user_code) = (&code.verification_uri_complete, one_line(&code.user_code));
    let text = format!(
        "To sign in, confirm the code {user_code} in a browser, on any machine:\n  {page}\n"
    );
    output::write_error(text.as_bytes());
    open_browser(page);
    sign_in.finish(code).await
}

/// Without a screen, the system would start a text browser in this terminal.
fn open_browser(page: &str) {
    let has_screen = cfg!(not(target_os = "linux"))
        || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"]
            .into_iter()
            .any(|it| input::variable(it).is_some());
    let commands = match input::variable("BROWSER") {
        Some(browser) => vec![open::with_command(page, browser)],
        None if has_screen => open::commands(page),
        None => Vec::new(),
    };
    let start = |mut it: std::process::Command| {
        it.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    drop(commands.into_iter().map(start).find(Result::is_ok));
}

/// Whether the token is the environment's, where it stands beside another gateway's address.
fn is_for_another(token: &str, gateway: &GatewayUrl) -> bool {
    input::variable("GATEWAY_TOKEN").is_some_and(|value| value == token)
        && input::variable("GATEWAY_URL")
            .is_some_and(|url| url.parse().ok().as_ref() != Some(gateway))
}

fn named_gateway(
    setup: &Setup,
    url: Option<String>,
    logins: &Logins,
) -> Result<GatewayUrl, Failure> {
    match url.as_ref().or(setup.options.gateway.as_ref()) {
        Some(url) => url.parse(),
        None => logins.default_gateway().cloned().ok_or_else(|| {
            Failure::invalid("no gateway is named or saved").hint("run `remote-llm login URL`")
        }),
    }
}
