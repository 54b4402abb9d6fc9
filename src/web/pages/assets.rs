//! The style sheet, the script and the images, all from memory.

use std::sync::LazyLock;

use crate::config::Config;
use crate::domain::access::digest;
use crate::domain::error::{Error, Result};
use crate::web::http::Response;

const STYLE: &str = include_str!("assets/style.css");
const SCRIPT: &str = include_str!("assets/page.js");

/// Changes with the files, so that a browser never pairs a new page with an old style sheet.
pub static VERSION: LazyLock<String> =
    LazyLock::new(|| digest(&[STYLE, SCRIPT].concat())[..4].iter().map(|byte| format!("{byte:02x}")).collect());

pub struct Assets {
    style: String,
    icon: String,
    logo: Option<(&'static str, Vec<u8>)>,
}

impl Assets {
    pub fn new(config: &Config) -> anyhow::Result<Assets> {
        let [red, green, blue] = config.portal.accent_rgb;
        let accent = format!("#{red:02x}{green:02x}{blue:02x}");
        let is_light = 299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) > 140_000;
        let on_accent = if is_light { "#111" } else { "#fff" };
        Ok(Assets {
            style: format!(":root {{ --accent: {accent}; --on-accent: {on_accent}; }}\n{STYLE}"),
            icon: include_str!("assets/icon.svg").replace("ACCENT", &accent).replace("INK", on_accent),
            logo: config.portal.logo()?,
        })
    }

    pub fn get(&self, file: &str) -> Result<Response> {
        let (content_type, bytes) = match (file, &self.logo) {
            ("style.css", _) => ("text/css; charset=utf-8", self.style.as_bytes()),
            ("page.js", _) => ("text/javascript; charset=utf-8", SCRIPT.as_bytes()),
            ("logo", Some((content_type, bytes))) => (*content_type, &bytes[..]),
            ("logo" | "icon.svg", _) => ("image/svg+xml", self.icon.as_bytes()),
            _ => return Err(Error::not_found("file")),
        };
        Ok(Response::new(200, content_type, bytes).with("cache-control", "public, max-age=300"))
    }
}
