//! A push's encryption (RFC 8291) and its sender's signature (RFC 8292).

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::agreement::{self, ECDH_P256, PrivateKey, UnparsedPublicKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::rand::{self, SystemRandom};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use remote_llm_protocol::Failure;
use remote_llm_store::PushSubscription;
use serde_json::json;
use url::Url;

const RECORD_BYTES: u32 = 4096;
const LAST_RECORD: u8 = 2;
/// A push service takes a day at most, by its own clock.
const SIGNATURE_SECONDS: i64 = 12 * 60 * 60;

pub struct SigningKey(EcdsaKeyPair);

impl SigningKey {
    /// In the form that is stored.
    pub fn generate() -> Result<String, Failure> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING);
        Ok(BASE64.encode(pair.and_then(|pair| pair.to_pkcs8v1()).map_err(unusable)?))
    }

    pub fn read(stored: &str) -> Result<Self, Failure> {
        let bytes = BASE64.decode(stored).map_err(unusable)?;
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &bytes)
            .map(Self)
            .map_err(unusable)
    }

    pub fn public(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    /// `contact` tells the push service who sends. `now` is in seconds since 1970.
    pub fn authorization(
        &self,
        endpoint: &Url,
        contact: &str,
        now: i64,
    ) -> Result<String, Failure> {
        let audience = endpoint.origin().ascii_serialization();
        let claims = json!({"aud": audience, "exp": now + SIGNATURE_SECONDS, "sub": contact});
        let parts = [json!({"typ": "JWT", "alg": "ES256"}), claims];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self.0.sign(&SystemRandom::new(), signed.as_bytes()).map_err(unusable)?;
        Ok(format!("vapid t={signed}.{}, k={}", BASE64.encode(signature), self.public()))
    }
}

/// Only the browser can read the result.
pub fn encrypt(browser: &PushSubscription, message: &[u8]) -> Result<Vec<u8>, Failure> {
    let encrypt = || {
        let mut salt = [0; 16];
        rand::fill(&mut salt)?;
        let (public_key, auth_secret) =
            (decode(&browser.public_key)?, decode(&browser.auth_secret)?);
        let auth_secret = auth_secret.try_into().map_err(|_| Unspecified)?;
        encrypt_with(&PrivateKey::generate(&ECDH_P256)?, salt, &public_key, auth_secret, message)
    };
    encrypt().map_err(|_| Failure::invalid("the keys of the browser's subscription are not valid"))
}

fn encrypt_with(
    own: &PrivateKey,
    salt: [u8; 16],
    theirs: &[u8],
    auth_secret: [u8; 16],
    message: &[u8],
) -> Result<Vec<u8>, Unspecified> {
    let ours = own.compute_public_key()?;
    let (ours, peer) = (ours.as_ref(), UnparsedPublicKey::new(&ECDH_P256, theirs));
    let secret = agreement::agree(own, peer, Unspecified, |shared| {
        derive(&auth_secret, shared, &[b"WebPush: info\0", theirs, ours])
    })?;
    let key = derive(&salt, &secret, &[b"Content-Encoding: aes128gcm\0"])?;
    let nonce = derive(&salt, &secret, &[b"Content-Encoding: nonce\0"])?;
    let mut record = [message, &[LAST_RECORD]].concat();
    let (key, nonce) = (
        UnboundKey::new(&AES_128_GCM, &key[..16])?,
        Nonce::try_assume_unique_for_key(&nonce[..12])?,
    );
    LessSafeKey::new(key).seal_in_place_append_tag(nonce, Aad::empty(), &mut record)?;
    Ok([&salt[..], &RECORD_BYTES.to_be_bytes(), &[ours.len() as u8], ours, &record].concat())
}

/// HKDF's shorter outputs are the start of this one.
fn derive(salt: &[u8], secret: &[u8], info: &[&[u8]]) -> Result<[u8; 32], Unspecified> {
    let mut output = [0; 32];
    Salt::new(HKDF_SHA256, salt).extract(secret).expand(info, HKDF_SHA256)?.fill(&mut output)?;
    Ok(output)
}

fn decode(text: &str) -> Result<Vec<u8>, Unspecified> {
    BASE64.decode(text.trim_end_matches('=')).map_err(|_| Unspecified)
}

fn unusable<E>(_: E) -> Failure {
    Failure::other("the server's key for pushes cannot be used")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rfc_8291_comes_out_exactly() {
        let [own, salt, theirs, auth_secret] = [
            "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw",
            "DGv6ra1nlYgDCS1FRnbzlw",
            "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4",
            "BTBZMqHH6r4Tts7J_aSIgg",
        ]
        .map(|text| decode(text).unwrap());
        let own = PrivateKey::from_private_key(&ECDH_P256, &own).unwrap();
        let [salt, auth_secret] = [salt, auth_secret].map(|bytes| bytes.try_into().unwrap());
        let message = b"When I grow up, I want to be a watermelon";
        assert_eq!(
            BASE64.encode(encrypt_with(&own, salt, &theirs, auth_secret, message).unwrap()),
            "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmY\
             WAmS6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexS\
             gSxsj_Qulcy4a-fN"
        );
    }
}
