//! Keeps a password that was typed into the proxy's URL out of the page that comes back. The field
//! shows `***`, and the form carries the whole text sealed, so that Save can follow Test.

use remote_llm_store::{Store, seal};

use super::form::{Form, SEALED_FORMS};

const FIELD: &str = "proxy";

pub fn hide(store: &Store, form: &mut Form) {
    let typed = form.value(FIELD).trim().to_owned();
    form.set("sealed", &seal::seal(&store.key_for(SEALED_FORMS), &typed));
    form.set(FIELD, &masked(&typed));
}

/// The password comes back only if the rest of the field is as it was shown.
pub fn restore(store: &Store, form: &mut Form) {
    if form.has("sealed")
        && let Some(typed) = seal::open(&store.key_for(SEALED_FORMS), form.value("sealed"))
        && masked(&typed) == form.value(FIELD).trim()
    {
        form.set(FIELD, &typed);
    }
}

/// Works on the text, since a URL that is refused has a password too.
fn masked(url: &str) -> String {
    let Some((before, address)) = url.rsplit_once('@') else { return url.to_owned() };
    let (scheme, credentials) = before.split_at(before.find("://").map_or(0, |start| start + 3));
    let name = credentials.find(':').map_or("", |colon| &credentials[..=colon]);
    format!("{scheme}{name}***@{address}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_a_password_shows() {
        for (typed, shown) in [
            ("http://ops:hun@ter:2@proxy.test:3128", "http://ops:***@proxy.test:3128"),
            ("ops:hunter2@proxy.test", "ops:***@proxy.test"),
            ("socks5://hunter2@proxy.test", "socks5://***@proxy.test"),
            ("http://proxy.test:3128", "http://proxy.test:3128"),
        ] {
            assert_eq!(masked(typed), shown);
        }
    }
}
