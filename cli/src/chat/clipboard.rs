//! An image from the clipboard. A terminal pastes only text, so the system's own tool is asked.

use std::process::Stdio;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Base64;

const PNG_START: &[u8] = b"\x89PNG";
const TIME_LIMIT: Duration = Duration::from_secs(10);

const ON_LINUX: &[&[&str]] = &[
    &["wl-paste", "--type", "image/png"],
    &["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
    // Under WSL.
    POWERSHELL,
];
const ON_MACOS: &[&[&str]] = &[&["osascript", "-e", "the clipboard as «class PNGf»"]];
const POWERSHELL: &[&str] = &[
    "powershell.exe",
    "-NoProfile",
    "-Command",
    "$png = New-Object IO.MemoryStream; \
     (Get-Clipboard -Format Image).Save($png, [Drawing.Imaging.ImageFormat]::Png); \
     [Convert]::ToBase64String($png.ToArray())",
];

pub async fn image() -> Result<Vec<u8>, Failure> {
    let tools = match std::env::consts::OS {
        "macos" => ON_MACOS,
        "windows" => &[POWERSHELL],
        _ => ON_LINUX,
    };
    let mut has_a_tool = false;
    for words in tools {
        let mut command = tokio::process::Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::null()).kill_on_drop(true);
        let Ok(Ok(output)) = tokio::time::timeout(TIME_LIMIT, command.output()).await else {
            continue;
        };
        has_a_tool = true;
        if let Some(png) = png_in(output.stdout) {
            return Ok(png);
        }
    }
    Err(match has_a_tool {
        true => Failure::invalid("the clipboard holds no image")
            .hint("text is pasted with the terminal's own key"),
        false => Failure::other("cannot read the clipboard")
            .hint("on Linux, install wl-clipboard or xclip; over SSH, type the image's path"),
    })
}

/// AppleScript prints hexadecimal digits, and PowerShell base64.
fn png_in(output: Vec<u8>) -> Option<Vec<u8>> {
    let bytes = match str::from_utf8(&output).map(str::trim) {
        Ok(text) => match text.strip_prefix("«data PNGf") {
            Some(digits) => hex::decode(digits.trim_end_matches('»')).ok()?,
            None => Base64::try_from(text.to_owned()).ok()?.0,
        },
        Err(_) => output,
    };
    bytes.starts_with(PNG_START).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_form_is_understood_and_text_is_not_an_image() {
        for output in [PNG_START, "«data PNGf89504E47»\n".as_bytes(), b"iVBORw==\r\n"] {
            assert_eq!(png_in(output.to_vec()).as_deref(), Some(PNG_START));
        }
        assert_eq!(png_in(b"text".to_vec()), None);
    }
}
