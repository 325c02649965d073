//! Checks an AWS Signature Version 4, without AWS's own code.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::Request;
use super::wire::{Checked, Rejection, header};

/// The role's credentials that the mock's Bedrock accepts, in the region `us-east-1`.
pub const AWS_KEY_ID: &str = "ASIAMOCKMOCKMOCKMOCK";
pub const AWS_SECRET: &str = "mock-aws-secret-7d2c91f0b6e84a35";
pub const AWS_SESSION_TOKEN: &str = "mock-aws-session-token-40be1c77a9";

pub fn check(request: &Request) -> Checked {
    let value = |name: &str| header(&request.headers, name).unwrap_or_default();
    let field = |name: &str| {
        let mut fields = value("authorization").split([' ', ',']);
        fields.find_map(|field| field.strip_prefix(name)).unwrap_or_default()
    };
    let (time, signed) = (value("x-amz-date"), field("SignedHeaders="));
    let scope = format!("{time:.8}/us-east-1/bedrock-mantle/aws4_request");
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let headers = signed.split(';').map(|name| format!("{name}:{}\n", value(name)));
    let (headers, payload) =
        (headers.collect::<String>(), hex::encode(Sha256::digest(&request.bytes)));
    let canonical = format!("POST\n{path}\n{query}\n{headers}\n{signed}\n{payload}");
    let hash = hex::encode(Sha256::digest(&canonical));
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{hash}");
    let first_key = format!("AWS4{AWS_SECRET}").into_bytes();
    let signature = scope.split('/').chain([text.as_str()]).fold(first_key, |key, part| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).expect("any length fits");
        mac.chain_update(part).finalize().into_bytes().to_vec()
    });
    let is_right = field("Credential=") == format!("{AWS_KEY_ID}/{scope}")
        && field("Signature=") == hex::encode(signature)
        && value("x-amz-security-token") == AWS_SESSION_TOKEN
        && signed.split(';').any(|name| name == "host");
    let quoted = format!("The signature does not match. The canonical string is '{canonical}'");
    is_right.then_some(()).ok_or_else(|| Rejection::new(401, quoted))
}
