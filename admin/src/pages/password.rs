//! Keeps a password that was typed into the proxy's URL out of the page that comes back. The field
//! shows `***`, and the form carries the whole text sealed, so that Save can follow Test.

use remote_llm_protocol::Failure;
use remote_llm_store::Store;

use super::form::Form;
use super::seal;

const FIELD: &str = "proxy";

pub async fn hide(store: &Store, form: &mut Form) -> Result<(), Failure> {
    let typed = form.value(FIELD).trim().to_owned();
    form.set("sealed", &seal::seal(&store.form_secret().await?, &typed));
    form.set(FIELD, &masked(&typed));
    Ok(())
}

/// The password comes back only if the rest of the field is as it was shown.
pub async fn restore(store: &Store, form: &mut Form) -> Result<(), Failure> {
    if form.has("sealed")
        && let Some(typed) = seal::open(&store.form_secret().await?, form.value("sealed"))
        && masked(&typed) == form.value(FIELD).trim()
    {
        form.set(FIELD, &typed);
    }
    Ok(())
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
