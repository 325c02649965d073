//! Encrypts a text under a secret, with AES-256-GCM.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use remote_llm_protocol::Secret;

pub fn seal(secret: &Secret, text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let nonce = key(secret).seal_in_place_append_tag(Aad::empty(), &mut bytes);
    bytes.extend(nonce.expect("a text is far below the cipher's limit").as_ref());
    URL_SAFE_NO_PAD.encode(bytes)
}

/// `None` unless `sealed` was made with this secret.
pub fn open(secret: &Secret, sealed: &str) -> Option<String> {
    let mut bytes = URL_SAFE_NO_PAD.decode(sealed).ok()?;
    let (text, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
    let text = key(secret).open_in_place(Nonce::from(&*nonce), Aad::empty(), text).ok()?;
    String::from_utf8(text.to_vec()).ok()
}

fn key(secret: &Secret) -> RandomizedNonceKey {
    let bytes = blake3::derive_key("remote-llm seal", secret.expose().as_bytes());
    RandomizedNonceKey::new(&AES_256_GCM, &bytes).expect("the key has 256 bits")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_secret_opens_a_seal() {
        let [own, other] = ["", ""].map(Secret::generate);
        let sealed = seal(&own, "hunter2");
        assert_eq!(open(&own, &sealed).as_deref(), Some("hunter2"));
        assert_eq!(
            [open(&other, &sealed), open(&own, &sealed[4..]), open(&own, "")],
            [None, None, None]
        );
    }
}
