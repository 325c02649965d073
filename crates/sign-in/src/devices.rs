//! The sign-in of our own clients (RFC 8628). The client shows a code, and its user confirms that
//! in any browser, on this machine or another.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use axum::{Form, Json};
use jiff::SignedDuration;
use remote_llm_protocol::sign_in::{DeviceCode, PENDING};
use remote_llm_protocol::{Failure, Secret};
use remote_llm_store::{Coded, User, UserId, hash_secret};
use remote_llm_web::{Answer, ApiError, PeerAddress, QueryParameters};
use serde::{Deserialize, Serialize};

use crate::pages::{self, label};
use crate::tokens::Refusal;
use crate::{CALLBACK, Purpose, SignIn};

pub const PAGE: &str = "/v1/sign-in";

/// Without vowels, so no code is a word and none has a letter that looks like a digit.
const LETTERS: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";
const CODE_LENGTH: usize = 8;

/// It is found by the user's code.
#[derive(Serialize, Deserialize)]
struct Device {
    secret_hash: String,
    /// What the client calls its machine.
    name: String,
    outcome: Option<Result<UserId, Failure>>,
}

impl Coded for Device {
    const KIND: &str = "device";
    const LIFETIME: SignedDuration = SignedDuration::from_mins(15);
}

#[derive(Deserialize)]
pub struct Start {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
pub struct Typed {
    #[serde(default)]
    code: String,
}

#[derive(Template)]
#[template(path = "device.html")]
struct DevicePage {
    /// With the name of its machine. Without one, the page asks for it.
    code: Option<(String, String)>,
    is_wrong: bool,
}

pub async fn start(
    State(sign_in): State<SignIn>,
    peer: PeerAddress,
    Form(Start { name }): Form<Start>,
) -> Answer<DeviceCode> {
    sign_in.provider()?;
    sign_in.starts.count(peer, sign_in.store.now(), "sign-ins")?;
    let code = new_code();
    let secret = Secret::generate(&code).expose().to_owned();
    let device =
        Device { secret_hash: hash_secret(&secret), name: label(&name, "a client"), outcome: None };
    sign_in.store.keep_code(&code, &device).await?;
    let (page, user_code) = (sign_in.address(PAGE), shown(&code));
    Ok(Json(DeviceCode {
        device_code: secret,
        verification_uri_complete: format!("{page}?code={user_code}"),
        verification_uri: page,
        user_code,
        expires_in: Device::LIFETIME.as_secs() as u32,
        interval: 1,
    }))
}

pub async fn show(
    State(sign_in): State<SignIn>,
    peer: PeerAddress,
    QueryParameters(typed): QueryParameters<Typed>,
) -> Result<Response, ApiError> {
    sign_in.provider()?;
    if typed.code.is_empty() {
        return pages::render(&DevicePage { code: None, is_wrong: false });
    }
    let code =
        waiting(&sign_in, peer, &typed).await?.map(|(code, device)| (shown(&code), device.name));
    pages::render(&DevicePage { is_wrong: code.is_none(), code })
}

pub async fn confirm(
    State(sign_in): State<SignIn>,
    peer: PeerAddress,
    Form(typed): Form<Typed>,
) -> Result<Response, ApiError> {
    match waiting(&sign_in, peer, &typed).await? {
        Some((code, _)) => {
            sign_in.begin(peer, Purpose::Device(code), &sign_in.address(CALLBACK)).await
        }
        None => pages::render(&DevicePage { code: None, is_wrong: true }),
    }
}

/// Tells both the browser and the client how the sign-in has ended.
pub async fn settle(
    sign_in: &SignIn,
    code: &str,
    user: Result<User, Failure>,
) -> Result<Response, ApiError> {
    let outcome = Some(user.as_ref().map(|user| user.id.clone()).map_err(Failure::clone));
    let settle = |device: Device| device.outcome.is_none().then_some(Device { outcome, ..device });
    let is_settled = sign_in.store.change_code(code, settle).await?;
    let name = user?.name;
    if !is_settled {
        return Err(crate::attempt::unknown().into());
    }
    pages::signed_in(&name)
}

/// The user and the machine's name, once and only for the client that started the sign-in.
pub async fn collect(sign_in: &SignIn, secret: &str) -> Result<(UserId, String), Refusal> {
    let expired = || Refusal::new("expired_token", "the code has expired");
    let code = secret.get(..CODE_LENGTH).unwrap_or_default();
    let device = sign_in.store.look_up_code::<Device>(code).await?;
    let device =
        device.filter(|device| device.secret_hash == hash_secret(secret)).ok_or_else(expired)?;
    let outcome =
        device.outcome.ok_or_else(|| Refusal::new(PENDING, "the code is not confirmed yet"))?;
    sign_in.store.take_code::<Device>(code).await?.ok_or_else(expired)?;
    Ok((outcome.map_err(|failure| Refusal::new("access_denied", failure.message))?, device.name))
}

async fn waiting(
    sign_in: &SignIn,
    peer: PeerAddress,
    typed: &Typed,
) -> Result<Option<(String, Device)>, ApiError> {
    let code = typed.code.to_ascii_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "");
    let device =
        sign_in.store.look_up_code::<Device>(&code).await?.filter(|it| it.outcome.is_none());
    sign_in.wrong_codes.check(peer, device.is_some(), sign_in.store.now(), "wrong codes")?;
    Ok(device.map(|device| (code, device)))
}

fn new_code() -> String {
    let letter = |_| getrandom::u32().expect("the system has randomness") as usize % LETTERS.len();
    (0..CODE_LENGTH).map(letter).map(|index| char::from(LETTERS[index])).collect()
}

fn shown(code: &str) -> String {
    let (first, second) = code.split_at(CODE_LENGTH / 2);
    format!("{first}-{second}")
}
