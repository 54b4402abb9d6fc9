//! The style sheet, the script and the images, all from memory.

use std::sync::LazyLock;

use super::colors::Palette;
use crate::config::Config;
use crate::domain::error::{Error, Result};
use crate::web::http::Response;

const STYLE: &str = include_str!("assets/style.css");
const SCRIPT: &str = include_str!("assets/page.js");

/// In every asset's address. The files, the logo and the colour can change only with a restart, and so does this.
pub static VERSION: LazyLock<String> = LazyLock::new(|| format!("{:08x}", rand::random::<u32>()));

pub struct Assets {
    style: String,
    icon: String,
    logo: Option<(&'static str, Vec<u8>)>,
}

impl Assets {
    pub fn new(config: &Config) -> anyhow::Result<Assets> {
        let Palette { accent, on_accent, link_on_light, link_on_dark } = Palette::around(config.portal.accent_rgb);
        Ok(Assets {
            style: format!(
                ":root {{ --accent: {accent}; --on-accent: {on_accent}; --link-on-light: {link_on_light}; \
                 --link-on-dark: {link_on_dark}; }}\n{STYLE}"
            ),
            icon: include_str!("assets/icon.svg").replace("ACCENT", &accent).replace("INK", &on_accent),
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
